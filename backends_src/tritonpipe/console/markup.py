"""Builds HTML. Whatever is not `Html` is text, and is escaped."""

import base64
import io
import re
from collections.abc import Iterable, Sequence
from html import escape

from PIL import Image

from tritonpipe.contract.tensors import Array
from tritonpipe.vision.drawing import colour


class Html(str):
    """A string that is already escaped HTML."""


def joined(parts: Iterable[object]) -> Html:
    return Html("".join(part if isinstance(part, Html) else _text(part) for part in parts))


def tag(name: str, *children: object, **attributes: object) -> Html:
    """An HTML element. Pass `class_` for the `class` attribute."""
    rendered = "".join(f' {key.rstrip("_")}="{_text(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{rendered}>" + ("" if name == "img" else f"{joined(children)}</{name}>"))


def note(text: str) -> Html:
    return tag("p", text, class_="note")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """An HTML table. A column whose name ends in `>` holds numbers, and is styled for them."""
    kinds = ["number" if name.endswith(">") else "words" for name in columns]

    names = [name.removesuffix(">") for name in columns]

    def row(cell: str, values: Iterable[object]) -> Html:
        # A narrow screen shows `title` above a cell, in place of the table's head.
        cells = zip(values, kinds, names, strict=True)
        return tag("tr", *(tag(cell, v, class_=kind, title=name) for v, kind, name in cells))

    head = tag("thead", row("th", names))
    body = tag("tbody", *(row("td", values) for values in rows))
    return tag("div", tag("table", head, body), class_="scrolls")


def bar(name: object, value: str, **fractions: float) -> Html:
    """A labelled bar, with one segment for each fraction. A fraction's keyword is its CSS class."""
    parts = (
        tag("span", class_=part, style=f"width:{min(max(fraction, 0), 1):.2%}")
        for part, fraction in fractions.items()
    )
    caption = tag("div", tag("span", name), tag("span", value, class_="number"), class_="caption")
    return tag("div", caption, tag("div", *parts, class_="track"), class_="bar")


def tint(class_id: int) -> str:
    """The style that gives an element the colour that its class has in pictures."""
    return f"background:rgb{colour(class_id)}"


def swatch(class_id: int) -> Html:
    return tag("span", class_="swatch", style=tint(class_id))


def picture(pixels: Array, description: str) -> Html:
    """An `img` element with RGB pixels [H,W,3] inlined as a data URL."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=90, subsampling=0)
    source = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return tag("img", src=source, alt=description)


def _text(value: object) -> str:
    # JSON can hold half a surrogate pair, and UTF-8 can't.
    return escape(re.sub(r"[\ud800-\udfff]", "\ufffd", str(value)))
