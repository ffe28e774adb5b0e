"""Helpers that wire Gradio events to the page's status lines."""

import json
from collections.abc import Sequence
from typing import Any

import gradio as gr

from tritonpipe.console.status import Status

QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "undocumented"}
"""Event options that hide Gradio's own progress display, since the status lines show progress."""

_AT_ONCE = {"trigger_mode": "multiple"}
"""Otherwise an action that waits for a server that hangs would block the next."""
_REFUSED = Status("the console did not get what the page sent, or could not use it", failed=True)


def action(
    triggers: Sequence[Any], line: gr.HTML, doing: str, *wiring: Any, **options: Any
) -> None:
    """`gr.on`, which also shows `doing` in a status line, or an error if Gradio rejects it.

    A trigger may also be an earlier event, which the action then follows.
    """
    for trigger in triggers:
        # Set by the browser, not yielded: Gradio mixes later yields into a file's value.
        shown = getattr(trigger, "success", trigger)(**_showing(line, Status(doing)))
        shown.then(*wiring, **QUIET | _AT_ONCE | options).failure(**_showing(line, _REFUSED))


def at_rest(triggers: Sequence[Any]) -> Any:
    """An event that ends when the user has let go of the controls. See page.js."""
    return gr.on(triggers, fn=None, js="() => window.controlsAtRest()", **QUIET)


def _showing(line: gr.HTML, status: Status) -> dict[str, Any]:
    """Arguments for an event that sets the status line in the browser, with no round trip."""
    return QUIET | {"fn": None, "outputs": line, "js": f"() => {json.dumps(status.html())}"}
