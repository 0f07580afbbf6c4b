"""Build one HTML file that needs no other, and no network.

Every string is escaped unless it is `Html`, so users' names stay text:

    document("Title", tag("h1", name), section("Pairs", table(["name", "error"], rows)))
"""

import html
import json
from collections.abc import Iterable, Mapping
from importlib import resources
from string import Template
from typing import Any

SCRIPTS = ("painter.js", "raster.js", "orbit.js", "viewer.js")
VOID = {"input", "br", "img"}


class Html(str):
    """Markup that is safe as it stands."""


def text(value: object) -> Html:
    """Return markup for any value. Floats get three significant digits."""
    if isinstance(value, Html):
        return value
    if isinstance(value, float):
        value = f"{value:,.0f}" if 999 < abs(value) < 1e7 else f"{value:.3g}"
    # File names can hold bytes that are no characters.
    return Html(html.escape(str(value).encode(errors="replace").decode()))


def join(parts: Iterable[object]) -> Html:
    return Html("".join(text(part) for part in parts if part is not None))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """Return an element. Write `class_` for class and `data_x` for data-x; None is left out."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{"" if value is True else text(str(value))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    return Html(f"<{name}{pairs}>" + ("" if name in VOID else f"{join(children)}</{name}>"))


def embedded(value: Any) -> Html:
    """Return a script element that holds JSON, which no string inside it can close."""
    content = json.dumps(value, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    return tag("script", Html(content), type="application/json")


def section(title: str, *children: object) -> Html:
    return tag("section", tag("h2", title), *children)


def columns(*children: object) -> Html:
    """Set blocks side by side where there is room."""
    return tag("div", *children, class_="columns")


def verdict(words: str, *, good: bool) -> Html:
    return tag("span", words, class_=f"verdict {'good' if good else 'bad'}")


def key_figures(figures: Iterable[tuple[str, object, object]]) -> Html:
    """Return a row of cards, each from a name, a value and a remark."""
    cards = (
        tag("div", tag("dt", name), tag("dd", tag("b", value), tag("small", remark)))
        for name, value, remark in figures
    )
    return tag("dl", *cards, class_="figures")


def facts(values: Mapping[str, object]) -> Html:
    rows = (tag("div", tag("dt", name), tag("dd", value)) for name, value in values.items())
    return tag("dl", *rows, class_="facts")


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> Html:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body), class_="scrolls")


def document(title: str, *body: object) -> str:
    """Return the whole page, to be written as UTF-8."""
    return Template(_resource("page.html")).substitute(
        title=text(title),
        style=_resource("page.css"),
        body=join(body),
        script="".join(map(_resource, SCRIPTS)),
    )


def _resource(name: str) -> str:
    return resources.files("register.view").joinpath(name).read_text(encoding="utf-8")
