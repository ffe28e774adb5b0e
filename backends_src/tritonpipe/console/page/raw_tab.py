"""The Raw request tab: an editor for a request's JSON, and the reply beside it."""

import gradio as gr

from tritonpipe.console.model import ServedModel
from tritonpipe.console.page.events import QUIET, action
from tritonpipe.console.page.session_state import SessionState
from tritonpipe.console.raw import send_raw, starting_body
from tritonpipe.console.status import Status


def raw_tab(session: gr.State, model: gr.State) -> None:
    with gr.Row():
        with gr.Column(min_width=300):
            body = gr.Code(
                language="json", label="Request", interactive=True, max_lines=24, elem_id="request"
            )
            with gr.Row():
                reset = gr.Button("Start over", min_width=120)
                button = gr.Button("Send", variant="primary", min_width=120)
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

    def fill(model: ServedModel | None) -> tuple[str, str, str]:
        hint = f"Send posts this to {model.route}/infer." if model else "Choose a model."
        return starting_body(model) if model else "", "", Status(hint).html()

    def send(session: SessionState, body: str | None) -> tuple[str, str]:
        connection = session.connection
        text, status = send_raw(connection.target, connection.name, connection.version, body or "")
        return text, status.html()

    gr.on([model.change, reset.click], fill, model, [body, reply, status], **QUIET)
    action([button.click], status, "Sending…", send, [session, body], [reply, status])
