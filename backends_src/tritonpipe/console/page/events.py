"""What the page's events have in common."""

import json
from collections.abc import Sequence
from typing import Any

import gradio as gr

from tritonpipe.console.status import Status

QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "undocumented"}
"""The status lines tell of progress, so nothing else need blink."""


def announce(triggers: Sequence[Any], line: gr.HTML, text: str) -> None:
    """Have the browser itself say that work has begun.

    A handler could yield it, but Gradio mixes a later yield into a file's value from the first.
    """
    gr.on(triggers, None, None, line, js=f"() => {json.dumps(Status(text).html())}", **QUIET)
