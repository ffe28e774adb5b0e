"""The Raw request tab: an editor for a request's JSON, and the reply beside it."""

from typing import Any

import gradio as gr

from tritonpipe.console.model import ServedModel
from tritonpipe.console.page.events import QUIET, action
from tritonpipe.console.page.session_state import SessionState
from tritonpipe.console.raw import send_raw, starting_body
from tritonpipe.console.status import CANCELLED, Status


def raw_tab(session: gr.State, model: gr.State) -> None:
    with gr.Row():
        with gr.Column(min_width=300):
            body = gr.Code(
                language="json", label="Request", interactive=True, max_lines=24, elem_id="request"
            )
            with gr.Row(elem_classes="actions"):
                reset = gr.Button("Start over")
                button = gr.Button("Send", variant="primary")
                cancel = gr.Button("Cancel")
        with gr.Column(min_width=300):
            status = gr.HTML(elem_id="raw-status")
            reply = gr.Code(
                language="json",
                label="Reply",
                interactive=False,
                wrap_lines=True,
                max_lines=24,
                elem_id="reply",
            )

    def fill(session: SessionState, model: ServedModel | None) -> tuple[str, str, str]:
        session.raw_requests.cancel()
        hint = f"Send posts this to {model.route}/infer." if model else "Choose a model."
        return starting_body(model) if model else "", "", Status(hint).html()

    def send(session: SessionState, body: str | None) -> Any:
        to, cancellation = session.connection, session.raw_requests.start()
        text, status = send_raw(to.target, to.name, to.version, body or "", cancellation)
        return gr.skip() if cancellation.requested else (text, status.html())

    def stop(session: SessionState) -> tuple[str, str]:
        session.raw_requests.cancel()
        return "", CANCELLED.html()

    cancel.click(stop, session, [reply, status], **QUIET)
    gr.on([model.change, reset.click], fill, [session, model], [body, reply, status], **QUIET)
    action([button.click], status, "Sending…", send, [session, body], [reply, status])
