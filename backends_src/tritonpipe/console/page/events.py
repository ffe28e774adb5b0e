"""What the page's events have in common."""

import json
from collections.abc import Sequence
from typing import Any

import gradio as gr

from tritonpipe.console.status import Status

QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "undocumented"}
"""The status lines tell of progress, so nothing else need blink."""

_REFUSED = Status("the console could not use what the page sent", failed=True)


def action(triggers: Sequence[Any], line: gr.HTML, doing: str, *wiring: Any, **how: Any) -> None:
    """`gr.on`, with a line that says that the work has begun, or that Gradio refused it."""
    # A handler could yield the first line, but Gradio mixes later yields into a file's value.
    gr.on(triggers, **_showing(line, Status(doing)))
    gr.on(triggers, *wiring, **QUIET | how).failure(**_showing(line, _REFUSED))


def _showing(line: gr.HTML, status: Status) -> dict[str, Any]:
    """An event that the browser handles by itself."""
    return QUIET | {"fn": None, "outputs": line, "js": f"() => {json.dumps(status.html())}"}
