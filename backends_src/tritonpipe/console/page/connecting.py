"""The connection panel: the server's address, and drop-downs of its models and versions."""

from collections.abc import Callable, Mapping
from typing import Any

import gradio as gr

from tritonpipe.console.connection import ConnectionState
from tritonpipe.console.metrics import Rates
from tritonpipe.console.page.events import QUIET, action
from tritonpipe.console.page.session_state import SessionState
from tritonpipe.console.status import Status
from tritonpipe.console.target import HomeServer
from tritonpipe.errors import InvalidInput

_POLL_SECONDS = 2
_LATEST = "latest"
_NOT_READY = " (not ready)"


def connection_panel(page: gr.Blocks, home: HomeServer, session: gr.State) -> gr.State:
    """Build the panel. Returns the state that holds the chosen model, for the tabs to follow."""
    start, editable = home.target, not home.locked
    with gr.Row(elem_id="connection"):
        server = [
            gr.Textbox(
                value, label=label, interactive=editable, max_lines=1, scale=scale, min_width=115
            )
            for label, value, scale in (
                ("Address", start.address, 2),
                ("HTTP port", str(start.http_port), 1),
                ("Metrics port", str(start.metrics_port), 1),
            )
        ]
        dropdown: dict[str, Any] = {"allow_custom_value": True, "interactive": True}
        name = gr.Dropdown([], value="", label="Model", scale=3, min_width=180, **dropdown)
        version = gr.Dropdown([_LATEST], label="Version", scale=1, min_width=125, **dropdown)
        button = gr.Button("Connect", scale=0, min_width=110)
    status = gr.HTML(Status("Connecting…").html(), elem_id="connection-status")
    model = gr.State()
    outputs = [name, version, status, model]

    def update(
        session: SessionState, step: Callable[[ConnectionState], ConnectionState], by_user: bool
    ) -> list[Any]:
        """Apply `step`, and send only what changed, so a poll does not disturb an open list."""
        with session.lock:
            old, new = session.connection, step(session.connection)
            session.connection = new
        changes = zip(_dropdown_values(old), _dropdown_values(new), strict=True)
        return [
            *(gr.update(**{k: v for k, v in b.items() if v != a[k]}) for a, b in changes),
            new.status.html() if by_user or new.status != old.status else gr.skip(),
            new.model,
        ]

    def poll(session: SessionState) -> list[Any]:
        return update(session, ConnectionState.refreshed, by_user=False)

    def connect(
        session: SessionState, address: str, http_port: str, metrics_port: str
    ) -> list[Any]:
        try:
            target = home.resolve(address, http_port, metrics_port)
        except InvalidInput as error:
            return [gr.skip(), gr.skip(), Status.failure(error).html(), gr.skip()]
        session.rates = Rates()
        return update(session, lambda connection: connection.move(target), by_user=True)

    def choose(session: SessionState, name: str | None, version: str | None) -> list[Any]:
        def step(old: ConnectionState) -> ConnectionState:
            if _without_readiness(name) != old.name:
                return old.choose(_without_readiness(name), "")
            wanted = "" if version == _LATEST else _without_readiness(version)
            return old if wanted == old.version else old.choose(old.name, wanted)

        return update(session, step, by_user=False)

    gr.on([page.load, gr.Timer(_POLL_SECONDS).tick], poll, session, outputs, **QUIET)
    connects = [button.click, *(field.submit for field in server)]
    last: dict[str, Any] = {"trigger_mode": "always_last"}
    action(connects, status, "Connecting…", connect, [session, *server], outputs, **last)
    selections = [name.change, version.change]
    gr.on(selections, choose, [session, name, version], outputs, **last, **QUIET)
    return model


def _dropdown_values(connection: ConnectionState) -> tuple[dict[str, Any], dict[str, Any]]:
    names = {"choices": _with_readiness(connection.catalogue.models()), "value": connection.name}
    versions = [_LATEST, *_with_readiness(connection.versions())]
    return names, {"choices": versions, "value": connection.version or _LATEST}


def _with_readiness(ready: Mapping[str, bool]) -> list[str]:
    return [name if is_ready else name + _NOT_READY for name, is_ready in ready.items()]


def _without_readiness(choice: str | None) -> str:
    return str(choice or "").removesuffix(_NOT_READY).strip()
