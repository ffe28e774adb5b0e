"""What every task states about itself."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

from tritonpipe.contract import tensors as t
from tritonpipe.contract.options import Options
from tritonpipe.contract.results import Result
from tritonpipe.contract.values import nearest, quoted
from tritonpipe.errors import InvalidInput
from tritonpipe.tasks import TASKS

MALFORMED = (ValueError, LookupError, TypeError)
"""What reading a result raises when the JSON has another form."""


@dataclass(frozen=True)
class PipelineKind:
    """The tasks that are called alike: with one input, for a result in one output."""

    noun: str
    usual: str
    """The pipeline that a caller gets who names none, if there are several of this kind."""
    input: t.Tensor
    output: t.Tensor
    """The result as JSON, or else the numbers that `Task.from_tensors` reads."""
    method: str
    """The clients' method for one item. With hyphens for underscores, it is the command too."""
    telltales: tuple[t.Tensor, ...] = ()
    """More outputs that it has, which tell it from another kind with the same `output`."""
    pair: tuple[str, str] | None = None
    """What its two texts are called, if an item must be a pair."""

    @property
    def output_names(self) -> set[str]:
        """The outputs that every pipeline of this kind has."""
        return {tensor.name for tensor in (self.output, *self.telltales)}

    @property
    def gives_json(self) -> bool:
        return self.output.datatype == "BYTES"

    @property
    def a_pipeline(self) -> str:
        """For messages: "a text pipeline"."""
        return f"{'an' if self.noun[0] in 'aeiou' else 'a'} {self.noun} pipeline"

    def mistaken(self, model: str, its_kind: "PipelineKind", way: str) -> str:
        """What to tell a caller who took `model` for this kind, and should use `way`."""
        return f"{model} is {its_kind.a_pipeline}, not {self.a_pipeline}; call it with {way}"

    def offered_by(self, inputs: set[str], outputs: set[str]) -> bool:
        """Whether a model can be called so. A combined pipeline may offer several kinds."""
        return inputs - {t.TEXT_PAIR.name} == {self.input.name} and self.output_names <= outputs

    def met_by(self, inputs: set[str], outputs: set[str]) -> bool:
        return kind_of(inputs, outputs) is self

    def fits(self, metadata: Mapping[str, Any]) -> bool:
        """Whether a served model, by its KServe metadata, is of this kind."""
        return self.met_by(*tensor_names(metadata))

    def default_among(self, fitting: Sequence[str]) -> str | None:
        """The only one, or else the one with the usual name."""
        if len(fitting) == 1:
            return fitting[0]
        return self.usual if self.usual in fitting else None

    @property
    def tasks(self) -> "list[type[Task]]":
        return [task for task in TASKS.values() if task.kind is self]

    def result(self, rows: Mapping[str, t.Array], task: "type[Task] | None") -> Any:
        """One item's result, from its row of each of the pipeline's outputs."""
        if self.gives_json:
            return self.read(rows[self.output.name][0], task)
        return (task or self.tasks[0]).from_tensors(rows)

    def read(self, text: str | bytes, task: "type[Task] | None") -> Any:
        """The JSON of `output`, as the result type of the pipeline's `task`.

        Other tasks' types are tried only if that one can't read it, or the task is not known: a
        custom step may return any of them, and a repository of release 0.1 states no task.
        """
        if task:
            with suppress(*MALFORMED):
                return task.result.from_json(text)
        for other in self.tasks:
            with suppress(*MALFORMED):
                return other.result.from_json(text)
        raise ValueError(f"expected the JSON that {self.a_pipeline} gives")


DETECTOR = PipelineKind("detection", "objects", t.IMAGE, t.DETECTIONS, "detect")
CLASSIFIER = PipelineKind("text", "sentiment", t.TEXT, t.RESULT, "classify")
IMAGE_CLASSIFIER = PipelineKind(
    "image classification", "kinds", t.IMAGE, t.RESULT, "classify_image"
)
IMAGE_EMBEDDER = PipelineKind("image embedding", "features", t.IMAGE, t.EMBEDDING, "embed_image")
TEXT_EMBEDDER = PipelineKind("text embedding", "vectors", t.TEXT, t.EMBEDDING, "embed")
RERANKER = PipelineKind(
    "rerank", "relevance", t.TEXT, t.SCORE, "rerank", (t.TRUNCATED_OUTPUT,), ("query", "document")
)
ANSWERER = PipelineKind(
    "question answering", "qa", t.TEXT, t.RESULT, "answer", (t.ANSWER,), ("question", "context")
)
KINDS = (DETECTOR, ANSWERER, CLASSIFIER, IMAGE_CLASSIFIER, IMAGE_EMBEDDER, TEXT_EMBEDDER, RERANKER)
"""The first that fits counts: a detector whose custom step adds an EMBEDDING is a detector."""


def kind_of(inputs: set[str], outputs: set[str]) -> PipelineKind | None:
    """The kind of a model that has tensors of these names."""
    return next((kind for kind in KINDS if kind.offered_by(inputs, outputs)), None)


def tensor_names(metadata: Mapping[str, Any]) -> tuple[set[str], set[str]]:
    """Those of a served model's inputs and of its outputs, from its KServe metadata."""
    inputs, outputs = ({e["name"] for e in metadata.get(k, ())} for k in ("inputs", "outputs"))
    return inputs, outputs


def json_outputs(task: "type[Task] | None") -> dict[str, PipelineKind]:
    """By name, the outputs that hold a result as JSON. Release 0.1 states no task."""
    kinds = [task.kind] if task else [DETECTOR, CLASSIFIER]
    return {kind.output.name: kind for kind in kinds if kind.gives_json}


class Task:
    kind: ClassVar[PipelineKind]
    outputs: ClassVar[Sequence[t.Tensor]]
    """The pipeline's outputs: its JSON and any typed forms of that, or else only numbers."""
    own_tensors: ClassVar[Sequence[t.Tensor]] = ()
    """The tensors that its stages use, beside those in `contract.tensors.SHARED`."""
    options: ClassVar[type[Options]]
    """Its request parameters."""
    result: ClassVar[type[Result]]

    @classmethod
    def read_options(cls, parameters: Mapping[str, object]) -> Any:
        """A request's parameters as `options`. A near miss of one of their names is refused."""
        for name in parameters:
            if meant := _misspelt(name, cls.options):
                raise InvalidInput(f'unknown parameter {quoted(name)}; did you mean "{meant}"?')
        return cls.options.read(parameters)

    @classmethod
    def from_tensors(cls, rows: Mapping[str, t.Array]) -> Result:
        """For a task that gives no JSON: one item's result, from its row of each output."""
        raise NotImplementedError

    @staticmethod
    def typed_forms(result: Any) -> dict[t.Tensor, Any]:
        """One item's value for each of `outputs` but the JSON."""
        return {}


@lru_cache(maxsize=256)
def _misspelt(name: str, options: type[Options]) -> str | None:
    # Unknown names pass, since proxies and other models have parameters of their own. So do other
    # tasks' names, since a combined pipeline hands the same parameters to all its members.
    own = options.model_fields
    if name in own or not (meant := nearest(name, own, at_least=0.8)):
        return None
    return None if any(name in task.options.model_fields for task in TASKS.values()) else meant
