"""The connection panel: the server's address, and drop-downs of its models and versions."""

from collections.abc import Callable, Mapping
from dataclasses import replace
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


def connection_panel(page: gr.Blocks, home: HomeServer, session_state: gr.State) -> gr.State:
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
        dropdown["elem_classes"] = "typed"
        name = gr.Dropdown([], value="", label="Model", scale=3, min_width=180, **dropdown)
        version = gr.Dropdown([_LATEST], label="Version", scale=1, min_width=125, **dropdown)
        button = gr.Button("Connect", scale=0, min_width=110)
    with gr.Row(elem_id="connection-line"):
        status = gr.HTML(Status("Connecting…").html(), elem_id="connection-status")
        stages = gr.Checkbox(label="List stages too", container=False)
    model = gr.State()
    # Gradio keeps a state for an hour from when an event last returned it, once a tab has closed.
    outputs = [name, version, status, model, session_state]

    def update(
        session: SessionState, step: Callable[[ConnectionState], ConnectionState], by_user: bool
    ) -> dict[Any, Any]:
        """Apply `step`, and send only what changed, so a poll does not disturb an open list."""
        shown: dict[Any, Any] = {session_state: session}
        if not (changed := session.change(step, by_user)):
            return shown
        old, new = changed
        values = (_dropdown_values(each, session.lists_stages) for each in changed)
        for dropdown, before, after in zip((name, version), *values, strict=True):
            shown[dropdown] = gr.update(**{k: v for k, v in after.items() if v != before[k]})
        if by_user or new.status != old.status:
            shown[status] = new.status.html()
        return shown | {model: new.model}

    def poll(session: SessionState) -> dict[Any, Any]:
        return update(session, ConnectionState.refreshed, by_user=False)

    def resolve(session: SessionState, address: str, http_port: str, metrics_port: str) -> Any:
        """Leaves the old server at once, and shows the ports. `connect` reports a bad one."""
        try:
            target = home.resolve(address, http_port, metrics_port, session.connection.target)
        except InvalidInput:
            return gr.skip()
        session.change(lambda connection: replace(connection, target=target), by_user=True)
        return target.address, str(target.http_port), str(target.metrics_port)

    def connect(
        session: SessionState, address: str, http_port: str, metrics_port: str
    ) -> dict[Any, Any]:
        try:
            target = home.resolve(address, http_port, metrics_port)
        except InvalidInput as error:
            return {status: Status.failure(error).html()}
        session.rates = Rates()
        shown = update(session, lambda connection: connection.move(target), by_user=True)
        if model in shown:  # In full: the lists may show a choice that the old server never met.
            values = _dropdown_values(session.connection, session.lists_stages)
            shown |= {name: gr.update(**values[0]), version: gr.update(**values[1])}
        return shown

    def choose(session: SessionState, name: str | None, version: str | None) -> Any:
        old, wanted = session.connection, _without_readiness(name)
        same = wanted == old.name and version != _LATEST
        number = _without_readiness(version) if same else ""
        if (wanted, number) == (old.name, old.version):
            return gr.skip()
        return update(session, lambda now: now.choose(wanted, number), by_user=True)

    def list_stages(session: SessionState, wanted: bool) -> Any:
        session.lists_stages = wanted
        return gr.update(**_dropdown_values(session.connection, wanted)[0])

    gr.on([page.load, gr.Timer(_POLL_SECONDS).tick], poll, session_state, outputs, **QUIET)
    connects = [button.click, *(field.submit for field in server)]
    resolved = gr.on(connects, resolve, [session_state, *server], server, **QUIET)
    action([resolved], status, "Connecting…", connect, [session_state, *server], outputs)
    selections = [name.change, version.change]
    gr.on(
        selections,
        choose,
        [session_state, name, version],
        outputs,
        trigger_mode="always_last",
        **QUIET,
    )
    stages.input(list_stages, [session_state, stages], name, **QUIET)
    return model


def _dropdown_values(
    connection: ConnectionState, with_stages: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    models, stages = connection.catalogue.models(), connection.catalogue.stages
    # A stable sort, which puts the stages after the pipelines.
    order = sorted(models, key=stages.__contains__)
    listed = {name: models[name] for name in order if with_stages or name not in stages}
    names = {"choices": _with_readiness(listed), "value": connection.name}
    versions = [_LATEST, *_with_readiness(connection.versions())]
    return names, {"choices": versions, "value": connection.version or _LATEST}


def _with_readiness(ready: Mapping[str, bool]) -> list[str]:
    return [name if is_ready else name + _NOT_READY for name, is_ready in ready.items()]


def _without_readiness(choice: str | None) -> str:
    return str(choice or "").removesuffix(_NOT_READY).strip()
