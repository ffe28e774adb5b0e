"""The Try it tab: a form for the chosen model, its answer, and the same call as code."""

from itertools import count
from typing import Any

import gradio as gr

from tritonpipe.console.fields import Entry, Kind, example, example_options, kinds_of
from tritonpipe.console.form_state import RUNNING, Controls, FormState
from tritonpipe.console.markup import note
from tritonpipe.console.model import ServedModel
from tritonpipe.console.page.events import QUIET, action, at_rest
from tritonpipe.console.page.form import Field, Filters, OptionFields, Values, class_names
from tritonpipe.console.page.session_state import SessionState
from tritonpipe.console.views import AUTO, VIEWS
from tritonpipe.contract.tensors import TEXT, TEXT_PAIR, Tensor
from tritonpipe.tasks.task import KINDS

_CODE: dict[str, Any] = {
    "interactive": False,
    "show_line_numbers": False,
    "wrap_lines": True,
    "lines": 1,
    "buttons": ["copy"],
}


def try_tab(session: gr.State, model: gr.State) -> None:
    def form(session: SessionState, model: ServedModel | None) -> None:
        if session.form:
            session.form.clear()
        # Gradio reuses a component of the same type in the same place, with the last form's file
        # and text still in it. Alternating the container's type forces new components.
        with gr.Row() if next(session.forms) % 2 else gr.Column(), gr.Column():
            if model is None:
                gr.HTML(note("Choose a model that is ready."))
            elif not model.inputs:
                gr.HTML(note("The server lists no inputs for this model. Use Raw request."))
            else:
                session.form = FormState(model, session.file_store)
                _Form(session, session.form)

    gr.render([session, model], triggers=[model.change], show_progress="hidden")(form)


class _Form:
    def __init__(self, session: SessionState, state: FormState) -> None:
        self._session, self._state, self._example_numbers = session, state, count()
        self._latest = state.start
        """The controls as last seen, since they may move while a request is under way."""
        model = state.model
        ensemble = session.connection.catalogue.stages.get(model.name)
        with gr.Row(elem_id="try-it"):
            with gr.Column(scale=2, min_width=300, elem_id="form"):
                if ensemble:
                    gr.HTML(note(f"This is a stage of {ensemble}. Choose that for an example."))
                self._fields = [self._field(tensor) for tensor in model.inputs]
                self._options = OptionFields(state.options)
                with gr.Row(elem_classes="actions"):
                    self._example = gr.Button("Load an example", visible=not ensemble)
                    self._run = gr.Button("Run", variant="primary")
                    self._cancel = gr.Button("Cancel")
                self._filters = Filters(model, state.start)
                with gr.Group(elem_classes="controls"):
                    self._view = gr.Radio(VIEWS, value=AUTO, label="Show as", interactive=True)
                    named = {kind.output.name for kind in KINDS} & {o.name for o in model.outputs}
                    unnamed = not (named or model.settled.class_names)
                    self._names = class_names(state.start, visible=unnamed)
            with gr.Column(scale=3, min_width=300):
                self._status = gr.HTML(state.status.html(), elem_id="try-status")
                self._result = gr.HTML(elem_id="result", elem_classes="drawn")
        with gr.Row(elem_id="calls"):
            self._curl = gr.Code(language="shell", label="curl", elem_id="curl", **_CODE)
            self._python = gr.Code(language="python", label="Python", elem_id="python", **_CODE)
        self._wire()

    def _field(self, tensor: Tensor) -> Field:
        model = self._state.model
        kinds = kinds_of(tensor, model, self._session.connection.catalogue.binary)
        last = self._session.entries.get(tensor)
        first = last if last and last.kind in kinds else Entry(kinds[0])
        return Field(tensor, kinds, first, _roles(model).get(tensor.name, ""))

    def _wire(self) -> None:
        fields, options = self._fields, self._options.components.values()
        typed = [option for option in options if isinstance(option, gr.Textbox)]
        live = [*self._filters.components.values(), *(o for o in options if o not in typed)]
        controls = {*live, *typed, self._view, self._names}
        inputs = controls.union(*(field.components for field in fields))
        shown = [self._status, self._result, self._curl, self._python]
        if classes := self._filters.components.get("classes"):
            shown.append(classes)
        editors = [*typed, *(part for field in fields for part in (field.file, field.text))]

        runs = [
            self._run.click,
            self._example.click(self._on_example, inputs, editors, **QUIET),
            *(event for field in fields for event in (field.file.upload, field.text.submit)),
            *(option.submit for option in typed),
        ]
        running = (self._status, RUNNING.text)
        action(runs, *running, self._on_run, inputs, shown)
        changed = at_rest([part.change for part in (*live, self._view, self._names)])
        action([changed], *running, self._on_control, inputs, shown)
        self._cancel.click(self._on_cancel, None, shown, **QUIET)
        gr.on([field.file.clear for field in fields], self._on_clear, None, shown, **QUIET)

    def _on_run(self, values: Values) -> Any:
        state, entries = self._state, [field.entry(values) for field in self._fields]
        self._session.entries.update(zip(state.model.inputs, entries, strict=True))
        ended = state.run(self._session.connection, entries, self._controls(values))
        return self._shown() if ended else gr.skip()

    def _on_example(self, values: Values) -> Any:
        number, model = next(self._example_numbers), self._state.model
        filled: dict[Any, Any] = {}
        for field in self._fields:
            entry = example(field.tensor, model, Kind(values[field.kind]), number)
            filled |= field.values_for(entry)
        for name, value in example_options(model).items():
            option = self._options.components[name]
            filled[option] = values[option] or value
        return filled or gr.skip()

    def _on_control(self, values: Values) -> Any:
        # Gradio also reports a change when it first draws a control, which must start no run.
        if self._state.needs_rerun(self._controls(values)):
            return self._on_run(values)
        return gr.skip() if self._state.status is RUNNING else self._shown()

    def _on_cancel(self) -> Values:
        self._state.cancel()
        return self._shown()

    def _on_clear(self) -> Values:
        self._state.clear()
        for tensor, entry in list(self._session.entries.items()):
            if entry.file and tensor in self._state.model.inputs:
                del self._session.entries[tensor]
        return self._shown()

    def _shown(self) -> Values:
        state = self._state
        known = set(state.labels)
        shown: dict[Any, Any] = {self._result: state.drawing(self._latest)}
        shown |= {self._status: state.status.html()}
        shown |= {self._curl: state.curl, self._python: state.python}
        if state.labels != known and (classes := self._filters.components.get("classes")):
            shown[classes] = gr.update(choices=sorted(state.labels))
        return shown

    def _controls(self, values: Values) -> Controls:
        others = {"view": values[self._view], "names": values[self._names]}
        self._latest = self._filters.controls(
            values, options=self._options.values(values), **others
        )
        return self._latest


def _roles(model: ServedModel) -> dict[str, str]:
    """By input, what the two texts of a pair are."""
    if not (pair := model.kind and model.kind.pair):
        return {}
    second = f"one {pair[1]} a line" if model.ranks else f"the {pair[1]}"
    return {TEXT.name: f"the {pair[0]}", TEXT_PAIR.name: second}
