"""A form for the chosen model, its answer, and the calls that match."""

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
from tritonpipe.console.snippets.file_store import FileStore
from tritonpipe.console.views import AUTO, VIEWS
from tritonpipe.contract import tensors as t
from tritonpipe.contract.tensors import Tensor

_CODE: dict[str, Any] = {
    "interactive": False,
    "show_line_numbers": False,
    "wrap_lines": True,
    "lines": 1,
    "buttons": ["copy"],
}


def try_tab(visit: gr.State, model: gr.State, shelf: FileStore) -> None:
    def form(visit: SessionState, model: ServedModel | None) -> None:
        # Gradio's page reuses a component that is of the same type in the same place, and leaves
        # it the last form's file and text. Another type of frame has it start afresh.
        with gr.Row() if next(visit.forms) % 2 else gr.Column(), gr.Column():
            if model is None:
                gr.HTML(note("Choose a model that is ready."))
            else:
                _Form(visit, FormState(model, shelf))

    gr.render([visit, model], triggers=[model.change], show_progress="hidden")(form)


class _Form:
    def __init__(self, visit: SessionState, trial: FormState) -> None:
        self._visit, self._trial, self._turns = visit, trial, count()
        model = trial.model
        with gr.Row(elem_id="trial"):
            with gr.Column(scale=2, min_width=300, elem_id="form"):
                self._fields = [self._field(tensor) for tensor in model.inputs]
                with gr.Row(equal_height=True):
                    self._example = gr.Button("Load an example", min_width=190)
                    self._run = gr.Button("Run", variant="primary", min_width=90)
                self._filters = Filters(model, trial.start)
                with gr.Group(elem_classes="controls"):
                    self._view = gr.Radio(VIEWS, value=AUTO, label="Show as", interactive=True)
                    named = {t.DETECTIONS.name, t.RESULT.name} & {o.name for o in model.outputs}
                    self._names = class_names(trial.start, visible=not named)
            with gr.Column(scale=3, min_width=300):
                self._status = gr.HTML(trial.status.html(), elem_id="try-status")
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
        held = {part for field in fields for part in (field.file, field.text)}
        # One at a time, and the last always, so that what is shown is what the form holds.
        events: dict[str, Any] = QUIET | {"trigger_mode": "always_last", "concurrency_limit": 1}
        events["concurrency_id"] = f"form {id(self)}"

        runs = [
            self._run.click,
            *(event for f in fields for event in (f.file.upload, f.text.submit)),
        ]
        running = (self._status, "Running…")
        action(runs, *running, self._on_run, inputs, shown, **events)
        action([self._example.click], *running, self._on_example, inputs, shown | held, **events)
        gr.on([self._view.change, self._names.change], self._drawn, controls, shown, **events)
        if filters:
            moves = [part.change for part in filters]
            action(moves, *running, self._on_filter, inputs, shown, **events)

    def _on_run(self, values: Values) -> Values:
        return self._sent(values, [field.entry(values) for field in self._fields])

    def _on_example(self, values: Values) -> Values:
        turn, model = next(self._turns), self._trial.model
        entries = [example(f.tensor, model, Kind(values[f.kind]), turn) for f in self._fields]
        shown = self._sent(values, entries)
        for field, entry in zip(self._fields, entries, strict=True):
            shown |= field.holding(entry)
        return shown

    def _on_filter(self, values: Values) -> Values:
        # Gradio also reports a change when it first draws a control. That event can arrive after
        # a run, with the empty form of before, so it must not start another.
        again = self._trial.needs_rerun(self._controls(values))
        return self._on_run(values) if again else self._drawn(values)

    def _sent(self, values: Values, entries: Sequence[Entry]) -> dict[Any, Any]:
        trial = self._trial
        self._visit.entries.update(zip(trial.model.inputs, entries, strict=True))
        trial.run(self._visit.connection, entries, self._controls(values))
        return self._drawn(values) | {self._curl: trial.curl, self._python: trial.python}

    def _drawn(self, values: Values) -> dict[Any, Any]:
        trial = self._trial
        known = set(trial.labels)
        shown: dict[Any, Any] = {self._result: trial.drawing(self._controls(values))}
        shown[self._status] = trial.status.html()
        if trial.labels != known and (classes := self._filters.components.get("classes")):
            shown[classes] = gr.update(choices=sorted(trial.labels))
        return shown

    def _controls(self, values: Values) -> Controls:
        return self._filters.controls(values, view=values[self._view], names=values[self._names])
