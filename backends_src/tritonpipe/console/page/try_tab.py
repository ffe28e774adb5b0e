"""The Try it tab: a form for the chosen model, its answer, and the same call as code."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import gradio as gr

from tritonpipe.console.fields import Entry, Kind, example, kinds_of
from tritonpipe.console.form_state import Controls, FormState
from tritonpipe.console.markup import note
from tritonpipe.console.model import ServedModel
from tritonpipe.console.page.events import QUIET, action
from tritonpipe.console.page.form import Field, Filters, Values, class_names
from tritonpipe.console.page.session_state import SessionState
from tritonpipe.console.snippets import FileStore
from tritonpipe.console.views import AUTO, VIEWS
from tritonpipe.contract.tensors import Tensor
from tritonpipe.tasks.task import KINDS

_CODE: dict[str, Any] = {
    "interactive": False,
    "show_line_numbers": False,
    "wrap_lines": True,
    "lines": 1,
    "buttons": ["copy"],
}


def try_tab(session: gr.State, model: gr.State, file_store: FileStore) -> None:
    def form(session: SessionState, model: ServedModel | None) -> None:
        # Gradio reuses a component of the same type in the same place, with the last form's file
        # and text still in it. Alternating the container's type forces new components.
        with gr.Row() if next(session.forms) % 2 else gr.Column(), gr.Column():
            if model is None:
                gr.HTML(note("Choose a model that is ready."))
            else:
                _Form(session, FormState(model, file_store))

    gr.render([session, model], triggers=[model.change], show_progress="hidden")(form)


class _Form:
    def __init__(self, session: SessionState, state: FormState) -> None:
        self._visit, self._trial, self._example_numbers = session, state, count()
        model = state.model
        with gr.Row(elem_id="try-it"):
            with gr.Column(scale=2, min_width=300, elem_id="form"):
                self._fields = [self._field(tensor) for tensor in model.inputs]
                with gr.Row(equal_height=True):
                    self._example = gr.Button("Load an example", min_width=190)
                    self._run = gr.Button("Run", variant="primary", min_width=90)
                self._filters = Filters(model, state.start)
                with gr.Group(elem_classes="controls"):
                    self._view = gr.Radio(VIEWS, value=AUTO, label="Show as", interactive=True)
                    named = {kind.output.name for kind in KINDS} & {o.name for o in model.outputs}
                    self._names = class_names(state.start, visible=not named)
            with gr.Column(scale=3, min_width=300):
                self._status = gr.HTML(state.status.html(), elem_id="try-status")
                self._result = gr.HTML(elem_id="result", elem_classes="drawn")
        with gr.Row(elem_id="calls"):
            self._curl = gr.Code(language="shell", label="curl", elem_id="curl", **_CODE)
            self._python = gr.Code(language="python", label="Python", elem_id="python", **_CODE)
        self._wire()

    def _field(self, tensor: Tensor) -> Field:
        kinds = kinds_of(tensor, self._trial.model, self._visit.connection.catalogue.binary)
        last = self._visit.entries.get(tensor)
        return Field(tensor, kinds, last if last and last.kind in kinds else Entry(kinds[0]))

    def _wire(self) -> None:
        fields, filters = self._fields, list(self._filters.components.values())
        controls = {*filters, self._view, self._names}
        inputs = controls.union(*(field.components for field in fields))
        shown = {self._status, self._result, self._curl, self._python}
        if classes := self._filters.components.get("classes"):
            shown.add(classes)
        editors = {part for field in fields for part in (field.file, field.text)}
        # Run one event at a time, and always the latest, so the result matches the form.
        events: dict[str, Any] = QUIET | {"trigger_mode": "always_last", "concurrency_limit": 1}
        events["concurrency_id"] = f"form {id(self)}"

        runs = [
            self._run.click,
            *(event for f in fields for event in (f.file.upload, f.text.submit)),
        ]
        running = (self._status, "Running…")
        action(runs, *running, self._on_run, inputs, shown, **events)
        action([self._example.click], *running, self._on_example, inputs, shown | editors, **events)
        gr.on([self._view.change, self._names.change], self._redraw, controls, shown, **events)
        if filters:
            changes = [part.change for part in filters]
            action(changes, *running, self._on_filter, inputs, shown, **events)

    def _on_run(self, values: Values) -> Values:
        return self._send(values, [field.entry(values) for field in self._fields])

    def _on_example(self, values: Values) -> Values:
        number, model = next(self._example_numbers), self._trial.model
        entries = [example(f.tensor, model, Kind(values[f.kind]), number) for f in self._fields]
        shown = self._send(values, entries)
        for field, entry in zip(self._fields, entries, strict=True):
            shown |= field.values_for(entry)
        return shown

    def _on_filter(self, values: Values) -> Values:
        # Gradio also reports a change when it first draws a control. That event can arrive after
        # a run, with the empty form of before, so it must not start another.
        again = self._trial.needs_rerun(self._controls(values))
        return self._on_run(values) if again else self._redraw(values)

    def _send(self, values: Values, entries: Sequence[Entry]) -> dict[Any, Any]:
        state = self._trial
        self._visit.entries.update(zip(state.model.inputs, entries, strict=True))
        state.run(self._visit.connection, entries, self._controls(values))
        return self._redraw(values) | {self._curl: state.curl, self._python: state.python}

    def _redraw(self, values: Values) -> dict[Any, Any]:
        state = self._trial
        known = set(state.labels)
        shown: dict[Any, Any] = {self._result: state.drawing(self._controls(values))}
        shown[self._status] = state.status.html()
        if state.labels != known and (classes := self._filters.components.get("classes")):
            shown[classes] = gr.update(choices=sorted(state.labels))
        return shown

    def _controls(self, values: Values) -> Controls:
        return self._filters.controls(values, view=values[self._view], names=values[self._names])
