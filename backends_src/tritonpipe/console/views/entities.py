"""The text with its entities marked, and a table of them."""

import zlib

from tritonpipe.console.markup import Html, joined, note, table, tag, tint
from tritonpipe.console.views.labels import truncation
from tritonpipe.console.views.scene import Scene


def draw_entities(scene: Scene, by_hand: bool) -> Html | None:
    if (document := scene.document("entities")) is None:
        return None
    entities = sorted(document["entities"], key=lambda entity: entity["start"])
    pieces: list[object] = []
    done = 0
    for entity in entities:
        start, end, label = entity["start"], entity["end"], entity["label"]
        if done <= start < end <= len(scene.text):  # One that overlaps is only in the table.
            style = tint(zlib.crc32(str(label).encode()) % 1000)
            mark = tag("mark", scene.text[start:end], tag("small", label), style=style)
            pieces += [scene.text[done:start], mark]
            done = end
    rows = [(e["text"], e["label"], f"{e['score']:.3f}", e["start"], e["end"]) for e in entities]
    listed = table(("text", "label", "score>", "start>", "end>"), rows)
    marked = tag("p", *pieces, scene.text[done:], class_="marked")
    return joined([marked, listed if rows else note("Nothing was found."), truncation(scene)])
