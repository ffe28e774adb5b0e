"""The Metrics tab, which is refreshed every second while it is open."""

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


def _read(session: SessionState) -> tuple[str, str]:
    connection = session.connection
    try:
        reading, seconds = read_metrics(connection.target)
    except TritonpipeError as error:
        return Status.failure(error).html(), ""
    status = Status.done(seconds, f"read {connection.target.metrics_url}.")
    return status.html(), draw_dashboard(reading, session.rates.add(reading), connection.model)
