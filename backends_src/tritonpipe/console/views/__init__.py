"""Draws a model's outputs by task.

A view returns None if it finds nothing to draw. In `auto` mode it draws only outputs whose names or
JSON keys identify them. If the user chose it (`by_hand`), it draws any tensor whose shape fits.
"""

from collections.abc import Callable
from contextlib import suppress

from tritonpipe.console.markup import Html, joined, note, tag
from tritonpipe.console.views.boxes import draw_boxes
from tritonpipe.console.views.embedding import draw_embedding
from tritonpipe.console.views.entities import draw_answers, draw_entities
from tritonpipe.console.views.labels import draw_labels
from tritonpipe.console.views.pictures import draw_input, draw_mask, draw_picture
from tritonpipe.console.views.ranking import draw_ranking
from tritonpipe.console.views.scene import MISFIT, Scene
from tritonpipe.console.views.tensors import draw_tensors

AUTO = "auto"
_TASKS: dict[str, Callable[[Scene, bool], Html | None]] = {
    "boxes": draw_boxes,
    "labels": draw_labels,
    "entities": draw_entities,
    "answers": draw_answers,
    "ranking": draw_ranking,
    "embedding": draw_embedding,
    "mask": draw_mask,
    "picture": draw_picture,
}
_TENSORS = "tensors"
VIEWS = (AUTO, *_TASKS, _TENSORS)


def draw(scene: Scene, view: str = AUTO) -> Html:
    drawn = {}
    for name in _TASKS if view == AUTO else _TASKS.keys() & {view}:
        with suppress(*MISFIT):
            if html := _TASKS[name](scene, view != AUTO):
                drawn[name] = html
    parts = list(drawn.values())
    if not drawn:
        misfit = [note(f"These outputs hold no {view}.")] if view in _TASKS else []
        parts = [*misfit, draw_tensors(scene)]
    if scene.picture is not None and not drawn.keys() & {"boxes", "mask", "picture"}:
        parts.insert(0, draw_input(scene.picture))
    return joined(tag("section", part) for part in parts)
