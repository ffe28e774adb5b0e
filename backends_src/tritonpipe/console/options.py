"""The request parameters that a text pipeline's form offers, read from its task's options."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tritonpipe.console.model import ServedModel

LONG_TEXT = "long_text"
SWITCH = ("false", "true")


@dataclass(frozen=True)
class Option:
    name: str
    default: str
    """What holds if the request leaves it out. Empty if that is nothing, or is the model's own."""
    choices: tuple[str, ...] = ()
    """Empty for one that is typed."""

    def parameter(self, values: Mapping[str, str]) -> dict[str, str]:
        """Nothing, unless the form holds something other than the default."""
        value = values.get(self.name, "").strip()
        return {self.name: value} if value not in ("", self.default) else {}


def options_of(model: ServedModel) -> tuple[Option, ...]:
    return tuple(_options(model))


def _options(model: ServedModel) -> Iterator[Option]:
    if task := model.text_task:
        for name, schema in task.options.model_json_schema()["properties"].items():
            # `truncate: false` only turns the page's notice of a cut text into an error.
            if name == "truncate" or (name == LONG_TEXT and not task.merges_windows):
                continue
            form = schema.get("anyOf", [schema])[0]
            choices = SWITCH if form.get("type") == "boolean" else tuple(form.get("enum", ()))
            usual = task.long_text if name == LONG_TEXT else schema.get("default")
            default = model.settings.get(name, "" if usual is None else str(usual))
            yield Option(name, default.lower() if choices else default, choices)
