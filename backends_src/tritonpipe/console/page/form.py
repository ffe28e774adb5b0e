"""The components of one model's form."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import gradio as gr

from tritonpipe.console.fields import Entry, Kind
from tritonpipe.console.form_state import CLASS_NAMES, Controls
from tritonpipe.console.markup import tag
from tritonpipe.console.model import ServedModel
from tritonpipe.console.options import SWITCH, Option
from tritonpipe.console.page.events import QUIET
from tritonpipe.contract.tensors import TEXT_PAIR, Tensor

Values = Mapping[Any, Any]
"""What Gradio gives an event: each component's value, by component."""

_HINTS = {
    Kind.TEXT: "Type a text",
    Kind.NUMBERS: "1, 2, 3 or [[1, 2], [3, 4]]; one number fills it",
}


class Field:
    """One model input: a file picker or a text box, and a drop-down that chooses between them."""

    def __init__(
        self, tensor: Tensor, kinds: tuple[Kind, ...], first: Entry, role: str = ""
    ) -> None:
        """`role` says what a text is for, such as "the question"."""
        self.tensor = tensor
        about = f"{tensor.datatype} {list(tensor.dims)}" + (", optional" * tensor.optional)
        about = role or about
        with gr.Column(elem_classes="field"):
            with gr.Row(elem_classes="heading"):
                gr.HTML(tag("h3", tensor.name, " ", tag("small", about)), min_width=90)
                self.kind = gr.Dropdown(
                    [kind.value for kind in kinds],
                    value=first.kind.value,
                    label="Send as",
                    show_label=False,
                    container=False,
                    filterable=False,
                    interactive=len(kinds) > 1,
                    scale=0,
                    min_width=190,
                )
            shared: dict[str, Any] = {"label": tensor.name, "show_label": False}
            self.file = gr.File(
                str(first.file) if first.file and first.file.is_file() else None,
                visible=first.kind.is_picture,
                interactive=True,
                elem_classes="file",
                **shared,
            )
            self.text = gr.Textbox(
                first.text,
                placeholder=_HINTS.get(first.kind),
                lines=4 if role and tensor.name == TEXT_PAIR.name else 1,
                max_lines=8,
                container=False,
                visible=not first.kind.is_picture,
                interactive=True,
                **shared,
            )
        self.kind.input(_switch_input, self.kind, [self.file, self.text], **QUIET)
        self.components = {self.kind, self.file, self.text}

    def entry(self, values: Values) -> Entry:
        file = values[self.file]
        return Entry(Kind(values[self.kind]), values[self.text] or "", Path(file) if file else None)

    def values_for(self, entry: Entry) -> Values:
        if entry.kind.is_picture:
            return {self.file: str(entry.file)} if entry.file else {}
        return {self.text: entry.text}


class Filters:
    """The threshold sliders and the class filter, as far as they apply to the model."""

    def __init__(self, model: ServedModel, start: Controls) -> None:
        self._start = start
        self.components: dict[str, Any] = {}
        if not model.detector:
            return
        with gr.Group(elem_classes="filters"):
            self._slider("score_threshold", "Score threshold")
            if model.our_detector:
                self._slider("iou_threshold", "IoU threshold")
            self.components["classes"] = gr.Dropdown(
                list(model.settled.class_names or ()),
                label="Only these classes",
                multiselect=True,
                allow_custom_value=True,
                interactive=True,
            )

    def controls(self, values: Values, **others: Any) -> Controls:
        chosen = {name: values[component] for name, component in self.components.items()}
        given = {name: value for name, value in (chosen | others).items() if value is not None}
        return replace(self._start, **given)

    def _slider(self, name: str, label: str) -> None:
        control: Any
        if (value := getattr(self._start, name)) is None:  # A slider would have to show some value.
            hint = "the pipeline's own"
            control = gr.Number(None, label=label, placeholder=hint, step=0.01, interactive=True)
        else:
            control = gr.Slider(0, 1, value, step=0.01, label=label, interactive=True)
        # Gradio's `preprocess` raises for a half-typed number that is not yet in range.
        control.preprocess = _clipped
        self.components[name] = control


class OptionFields:
    """A text pipeline's request parameters, each under the name that a request gives it."""

    def __init__(self, options: Sequence[Option]) -> None:
        self.components: dict[str, Any] = {}
        if options:
            with gr.Group(elem_classes="options"):
                self.components = {option.name: _option_field(option) for option in options}

    def values(self, values: Values) -> dict[str, str]:
        held = {name: values[component] for name, component in self.components.items()}
        return {name: SWITCH[v] if isinstance(v, bool) else v or "" for name, v in held.items()}


def _option_field(option: Option) -> Any:
    shared: dict[str, Any] = {"label": option.name, "interactive": True}
    if option.choices == SWITCH:
        return gr.Checkbox(option.default == SWITCH[True], **shared)
    if option.choices:
        return gr.Radio(option.choices, value=option.default or None, **shared)
    return gr.Textbox(placeholder=option.default, max_lines=1, **shared)


def _clipped(payload: Any) -> Any:
    return min(max(payload, 0), 1) if isinstance(payload, int | float) else None


def class_names(start: Controls, visible: bool) -> gr.Dropdown:
    return gr.Dropdown(
        list(CLASS_NAMES),
        value=start.names,
        label="Class names",
        info="For outputs that have only ids. Or type names, with commas.",
        allow_custom_value=True,
        interactive=True,
        visible=visible,
        elem_classes="typed",
    )


def _switch_input(choice: str) -> tuple[Any, Any]:
    kind = Kind(choice)
    text = gr.update(visible=not kind.is_picture, placeholder=_HINTS.get(kind))
    return gr.update(visible=kind.is_picture), text
