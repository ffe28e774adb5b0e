"""The Metrics tab, which is refreshed every second while it is open."""

from typing import Any

import gradio as gr

from tritonpipe.console.dashboard import draw_dashboard
from tritonpipe.console.metrics import read_metrics
from tritonpipe.console.page.events import QUIET
from tritonpipe.console.page.session_state import SessionState
from tritonpipe.console.status import Status
from tritonpipe.errors import TritonpipeError


def metrics_tab(session: gr.State, timer: gr.Timer, tab: gr.Tab) -> None:
    status = gr.HTML(Status("Reading…").html(), elem_id="metrics-status")
    dashboard = gr.HTML(elem_id="metrics", elem_classes="drawn")
    gr.on([tab.select, timer.tick], _read, session, [status, dashboard], **QUIET)


def _read(session: SessionState) -> Any:
    connection = session.connection
    try:
        reading, seconds = read_metrics(connection.target)
    except TritonpipeError as error:
        status, drawn = Status.failure(error), ""
    else:
        status = Status.done(seconds, f"read {connection.target.metrics_url}.")
        drawn = draw_dashboard(reading, session.rates.add(reading), connection.model)
    moved = session.connection.target != connection.target
    return gr.skip() if moved else (status.html(), drawn)
