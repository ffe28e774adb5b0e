"""The console's Gradio components and events. The modules in `console` compute their content."""

from pathlib import Path

import gradio as gr

from tritonpipe.console.markup import tag
from tritonpipe.console.page.connecting import connection_panel
from tritonpipe.console.page.events import QUIET
from tritonpipe.console.page.metrics_tab import metrics_tab
from tritonpipe.console.page.raw_tab import raw_tab
from tritonpipe.console.page.session_state import SessionState
from tritonpipe.console.page.try_tab import try_tab
from tritonpipe.console.target import HomeServer

_TITLE = "tritonpipe console"
_HOUR = 3600

STYLE = (Path(__file__).parent / "style.css").read_text()
HEAD = f"<script>{(Path(__file__).parent / 'page.js').read_text()}</script>"
THEME = gr.themes.Base(
    primary_hue="emerald",
    secondary_hue="emerald",
    neutral_hue="slate",
    font=[gr.themes.Font(name) for name in ("system-ui", "sans-serif")],
    font_mono=[gr.themes.Font(name) for name in ("ui-monospace", "monospace")],
).set(
    button_primary_background_fill="*primary_700",
    color_accent="*primary_600",
    slider_color="*primary_600",
    body_text_color_subdued="*neutral_500",
    block_info_text_color="*neutral_500",
)


def build_page(home: HomeServer, folder: Path) -> gr.Blocks:
    """`folder` is for the files that snippets read."""
    # Seconds between clean-ups, and the age at which an upload is deleted.
    upload_cleanup = (_HOUR, 24 * _HOUR)
    page = gr.Blocks(title=_TITLE, analytics_enabled=False, delete_cache=upload_cleanup)
    with page:
        session = gr.State(SessionState(home.target, folder), delete_callback=SessionState.close)
        gr.HTML(tag("h1", _TITLE))
        model = connection_panel(page, home, session)
        timer = gr.Timer(1, active=False)
        with gr.Tab("Try it") as try_it:
            try_tab(session, model)
        with gr.Tab("Raw request", render_children=True) as raw:
            raw_tab(session, model)
        with gr.Tab("Metrics") as metrics:
            metrics_tab(session, timer, metrics)
        metrics.select(lambda: gr.Timer(active=True), None, timer, **QUIET)
        gr.on([try_it.select, raw.select], lambda: gr.Timer(active=False), None, timer, **QUIET)
    # One visitor's slow model must not hold up the others.
    page.queue(default_concurrency_limit=None, api_open=False)
    return page
