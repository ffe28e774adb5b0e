"""A text with its entities or answers marked, and a table of them."""

import zlib
from collections.abc import Sequence
from dataclasses import fields

from tritonpipe.console.markup import Html, joined, note, table, tag, tint
from tritonpipe.console.views.labels import truncation
from tritonpipe.console.views.scene import Scene
from tritonpipe.contract.results import Span
from tritonpipe.tasks.question_answering import Answers


def draw_entities(scene: Scene, by_hand: bool) -> Html | None:
    if (document := scene.document("entities")) is None:
        return None
    spans = [Span(*(item[key.name] for key in fields(Span))) for item in document["entities"]]
    return _drawn(scene, scene.text, sorted(spans, key=lambda span: span.start))


def draw_answers(scene: Scene, by_hand: bool) -> Html | None:
    if not (isinstance(scene.result, Answers) and scene.pairs):
        return None
    return _drawn(scene, scene.pairs[0], scene.result.spans())


def _drawn(scene: Scene, text: str, spans: Sequence[Span]) -> Html:
    rows = [(s.text, s.label, f"{s.score:.3f}", s.start, s.end) for s in spans]
    listed = table(("text", "label", "score>", "start>", "end>"), rows)
    found = listed if rows else note("Nothing was found.")
    return joined([_marked(text, spans), found, truncation(scene)])


def _marked(text: str, spans: Sequence[Span]) -> Html:
    """A span that overlaps one before it in `spans` is not marked."""
    free, marked = bytearray(b"\1" * len(text)), []
    for span in spans:
        if 0 <= span.start < span.end <= len(text) and all(free[span.start : span.end]):
            free[span.start : span.end] = bytes(span.end - span.start)
            marked.append(span)
    pieces: list[object] = []
    done = 0
    for span in sorted(marked, key=lambda span: span.start):
        style = tint(zlib.crc32(str(span.label).encode()) % 1000)
        mark = tag("mark", text[span.start : span.end], tag("small", span.label), style=style)
        pieces += [text[done : span.start], mark]
        done = span.end
    return tag("p", *pieces, text[done:], class_="marked")
