"""Compare the data terms under one schedule: python benchmarks/losses.py [DATA_FOLDER]

The folder adds real shapes, laid out as docs/benchmarks.md says. It needs the `bench` extra.
"""

import sys
from pathlib import Path

import numpy as np

import register

LOSSES = ("sinkhorn", "mmd", "varifold")


def with_marks(folder, source, target):
    """Return a pair, with points of the source and where they belong."""
    paths = folder / source, folder / target
    marks = [register.read(path.with_name(f"{path.stem}_marks.csv")).points for path in paths]
    return *paths, marks


def bundle(fibres):
    ends = np.cumsum([len(fibre) for fibre in fibres])
    starts = np.setdiff1d(np.arange(ends[-1]), ends - 1)
    return register.Shape(np.concatenate(fibres), segments=np.column_stack([starts, starts + 1]))


def halves(fibres):
    """Fibres have no true partners, so bend every other fibre by a known map and fit the rest."""
    source, target = bundle(fibres[::2]), bundle(fibres[1::2])
    centre, size = source.points.mean(0), 4 * np.sqrt(source.points.var(0).sum())

    def bend(points):
        return points + 0.08 * size * np.sin(4 * np.roll(points - centre, 1, axis=1) / size)

    return source, target.with_points(bend(target.points)), (source.points, bend(source.points))


def cases():
    ours = Path(__file__).parents[1] / "data"
    yield "starfish", *with_marks(ours, "source.vtk", "target.vtk")
    yield "gecko", *with_marks(ours, "curve_source.vtk", "curve_target.vtk")
    if len(sys.argv) < 2:
        return
    import nibabel

    real = Path(sys.argv[1])
    for source, target in ("horse", "horse-01"), ("lion", "lion-01"):
        yield target, *with_marks(real / "poses", f"{source}.ply", f"{target}.ply")
    yield (
        "miccai bundles",
        *(real / f"miccai2017/bundle_{s}.vtk" for s in ("source", "target")),
        None,
    )
    for tract in "AF_L", "CST_R", "CC_ForcepsMajor":
        first, second = (
            list(nibabel.streamlines.load(real / f"tracts/sub_{k}_{tract}.trk").streamlines)
            for k in (1, 2)
        )
        yield f"{tract}, 1 to 2", bundle(first), bundle(second), None
        yield f"{tract}, halves", *halves(first)


print("Each cell: error of the marks / distance left, in % of the size / least Jacobian")
print(f"{'':26}" + "".join(f"{loss:>22}" for loss in LOSSES))
for name, source, target, marks in cases():
    print(f"{name:26}", end="")
    for loss in LOSSES:
        result = register.fit(source, target, loss)
        report, percent = result.report, 100 / result.report["size"]
        error = "-"
        if marks:
            gaps = np.linalg.norm(result.transform(marks[0]) - marks[1], axis=1)
            error = f"{gaps.mean() * percent:.2f}"
        left, jacobian = report["distance"]["after"]["mean"] * percent, report["jacobian"]["min"]
        print(f"{error} / {left:.2f} / {jacobian:.2f}".rjust(22), end="", flush=True)
    print()
