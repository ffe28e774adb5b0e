"""The server's address, and the lists of its models and versions."""

from collections.abc import Callable, Mapping
from typing import Any

import gradio as gr

from tritonpipe.console.connection import Connection
from tritonpipe.console.metrics import Rates
from tritonpipe.console.page.events import QUIET, action
from tritonpipe.console.page.session_state import SessionState
from tritonpipe.console.status import Status
from tritonpipe.console.target import Home
from tritonpipe.errors import InvalidInput

_POLL_SECONDS = 2
_LATEST = "latest"
_NOT_READY = " (not ready)"


def connection_panel(page: gr.Blocks, home: Home, visit: gr.State) -> gr.State:
    """Gives the state that holds the chosen model, and changes when that does."""
    start, free = home.target, not home.locked
    with gr.Row(elem_id="connection"):
        server = [
            gr.Textbox(
                value, label=label, interactive=free, max_lines=1, scale=scale, min_width=115
            )
            for label, value, scale in (
                ("Address", start.address, 2),
                ("HTTP port", str(start.http_port), 1),
                ("Metrics port", str(start.metrics_port), 1),
            )
        ]
        lists: dict[str, Any] = {"allow_custom_value": True, "interactive": True}
        name = gr.Dropdown([], value="", label="Model", scale=3, min_width=180, **lists)
        version = gr.Dropdown([_LATEST], label="Version", scale=1, min_width=125, **lists)
        button = gr.Button("Connect", scale=0, min_width=110)
    status = gr.HTML(Status("Connecting…").html(), elem_id="connection-status")
    model = gr.State()
    outputs = [name, version, status, model]

    def update(
        visit: SessionState, step: Callable[[Connection], Connection], asked: bool
    ) -> list[Any]:
        """Only what changed is sent, lest a poll disturb a list that is open."""
        with visit.lock:
            old, new = visit.connection, step(visit.connection)
            visit.connection = new
        changes = zip(_lists(old), _lists(new), strict=True)
        return [
            *(gr.update(**{k: v for k, v in b.items() if v != a[k]}) for a, b in changes),
            new.status.html() if asked or new.status != old.status else gr.skip(),
            new.model,
        ]

    def poll(visit: SessionState) -> list[Any]:
        return update(visit, Connection.refreshed, asked=False)

    def connect(visit: SessionState, address: str, http_port: str, metrics_port: str) -> list[Any]:
        try:
            target = home.resolve(address, http_port, metrics_port)
        except InvalidInput as error:
            return [gr.skip(), gr.skip(), Status.failure(error).html(), gr.skip()]
        visit.rates = Rates()
        return update(visit, lambda connection: connection.move(target), asked=True)

    def choose(visit: SessionState, name: str | None, version: str | None) -> list[Any]:
        def step(old: Connection) -> Connection:
            if _plain(name) != old.name:
                return old.choose(_plain(name), "")
            wanted = "" if version == _LATEST else _plain(version)
            return old if wanted == old.version else old.choose(old.name, wanted)

        return update(visit, step, asked=False)

    gr.on([page.load, gr.Timer(_POLL_SECONDS).tick], poll, visit, outputs, **QUIET)
    asks = [button.click, *(field.submit for field in server)]
    last: dict[str, Any] = {"trigger_mode": "always_last"}
    action(asks, status, "Connecting…", connect, [visit, *server], outputs, **last)
    picks = [name.change, version.change]
    gr.on(picks, choose, [visit, name, version], outputs, **last, **QUIET)
    return model


def _lists(connection: Connection) -> tuple[dict[str, Any], dict[str, Any]]:
    names = {"choices": _marked(connection.catalogue.models()), "value": connection.name}
    versions = [_LATEST, *_marked(connection.versions())]
    return names, {"choices": versions, "value": connection.version or _LATEST}


def _marked(ready: Mapping[str, bool]) -> list[str]:
    return [name if is_ready else name + _NOT_READY for name, is_ready in ready.items()]


def _plain(choice: str | None) -> str:
    return str(choice or "").removesuffix(_NOT_READY).strip()
