"""The models of a text pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import (
    ClassifierSettings,
    ModelSettings,
    TextTask,
    TokenizerSettings,
)
from tritonpipe.repository.blueprint import Blueprint, stage
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.spec import TextPipeline
from tritonpipe.repository.steps import custom_steps
from tritonpipe.repository.user_files import portable

_TOKENS = (t.TOKEN_IDS, t.ATTENTION_MASK, t.TOKEN_TYPE_IDS)
_PER_TOKEN = (t.TOKEN_PREDICTIONS, t.TOKENS)
_FILLERS = (t.FILLER_IDS, t.FILLER_SCORES)


@dataclass(frozen=True)
class _Task:
    """What sets one text task's models apart."""

    answers: str
    """What it gives, which also names its last stage."""
    marks: Sequence[t.Tensor]
    """What the tokenizer says of each token, beside its id."""
    network_outputs: Sequence[t.Tensor]
    last_inputs: Sequence[t.Tensor]
    results: Sequence[t.Tensor] = (t.RESULT,)


_TASKS: dict[TextTask, _Task] = {
    "text-classification": _Task(
        "labels", (), [t.PREDICTIONS], [t.PREDICTIONS], t.CLASSIFICATION_RESULTS
    ),
    "token-classification": _Task(
        "entities", [t.WANTED, t.OFFSETS], _PER_TOKEN, [t.TEXT, t.TOKEN_PREDICTIONS]
    ),
    "fill-mask": _Task("fillers", [t.WANTED], (*_PER_TOKEN, *_FILLERS), _FILLERS),
}


def text_models(
    name: str, pipeline: TextPipeline, folder: Path, placement: StagePlacement
) -> list[Blueprint]:
    """The pipeline's own ensemble comes last."""
    pipeline = pipeline.model_copy(update={"model": portable(pipeline.model, folder)})
    task = _TASKS[pipeline.task]
    marks = [replace(mark, optional=False) for mark in task.marks]
    stages = [
        stage(
            f"{name}_tokenizer",
            "Turns texts, or pairs of them, into token ids.",
            "tokenizer",
            t.TEXTS,
            [*_TOKENS, *marks, t.TRUNCATED],
            TokenizerSettings.taken_from(pipeline),
            placement.light(pipeline),
        ),
        stage(
            f"{name}_classifier",
            "Runs the network, and gives its logits.",
            "token_classifier" if marks else "classifier",
            [*_TOKENS, t.POSITION_IDS, *task.marks[:1]],
            task.network_outputs,
            ClassifierSettings.taken_from(pipeline),
            placement.network(pipeline),
        ),
        stage(
            f"{name}_{task.answers}",
            f"Turns the network's answer into {task.answers} with scores.",
            task.answers,
            [*task.last_inputs, *marks, t.TRUNCATED],
            task.results,
            ModelSettings.taken_from(pipeline),
            placement.light(pipeline),
        ),
    ]
    custom = custom_steps(name, pipeline, t.TEXTS, task.results, folder, placement)
    whole = custom.around(stages, name, f"Texts to {task.answers}.", t.TEXTS, pipeline.max_items)
    return [*custom.before, *stages, *custom.after, whole]
