"""Helpers that wire Gradio events to the page's status lines."""

import json
from collections.abc import Sequence
from typing import Any

import gradio as gr

from tritonpipe.console.status import Status

QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "undocumented"}
"""Event options that hide Gradio's own progress display, since the status lines show progress."""

_REFUSED = Status("the console could not use what the page sent", failed=True)


def action(
    triggers: Sequence[Any], line: gr.HTML, doing: str, *wiring: Any, **options: Any
) -> None:
    """`gr.on`, which also shows `doing` in a status line, or an error if Gradio rejects it."""
    # Set by the browser, not yielded by the handler: Gradio mixes later yields into a file's value.
    gr.on(triggers, **_showing(line, Status(doing)))
    gr.on(triggers, *wiring, **QUIET | options).failure(**_showing(line, _REFUSED))


def _showing(line: gr.HTML, status: Status) -> dict[str, Any]:
    """Arguments for an event that sets the status line in the browser, with no round trip."""
    return QUIET | {"fn": None, "outputs": line, "js": f"() => {json.dumps(status.html())}"}
