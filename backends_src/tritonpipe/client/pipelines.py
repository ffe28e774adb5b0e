"""The kinds of pipeline, and which one to call when the caller names none."""

from collections.abc import Sequence
from dataclasses import dataclass

from tritonpipe.client.transport import Json
from tritonpipe.contract import tensors as t


@dataclass(frozen=True)
class PipelineKind:
    noun: str
    usual: str
    """The name that is taken if several pipelines fit."""
    input: t.Tensor
    output: t.Tensor

    def met_by(self, inputs: set[str], outputs: set[str]) -> bool:
        return inputs - {t.TEXT_PAIR.name} == {self.input.name} and self.output.name in outputs

    def fits(self, metadata: Json) -> bool:
        """Whether a served model, by its KServe metadata, is of this kind."""
        inputs, outputs = ({e["name"] for e in metadata.get(k, ())} for k in ("inputs", "outputs"))
        return self.met_by(inputs, outputs)

    def default_among(self, fitting: Sequence[str]) -> str | None:
        """The only one, or else the one with the usual name."""
        if len(fitting) == 1:
            return fitting[0]
        return self.usual if self.usual in fitting else None


DETECTOR = PipelineKind("detection", "objects", t.IMAGE, t.DETECTIONS)
CLASSIFIER = PipelineKind("text", "sentiment", t.TEXT, t.RESULT)


def pixels_model(pipeline: str) -> str:
    """The ensemble that takes a detection pipeline's pictures as pixels."""
    return f"{pipeline}_pixels"
