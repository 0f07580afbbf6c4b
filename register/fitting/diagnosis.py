SETTLED = 0.5


def warnings_for(report: dict, pair: object, options: object) -> list[str]:
    return []
