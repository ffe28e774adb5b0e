"""The models of a text pipeline."""

from dataclasses import replace
from pathlib import Path

from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import ClassifierSettings, TokenizerSettings
from tritonpipe.repository.blueprint import Blueprint, stage
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.spec import TextPipeline
from tritonpipe.repository.steps import custom_steps
from tritonpipe.repository.user_files import portable
from tritonpipe.tasks.text import text_task

_TOKENS = (t.TOKEN_IDS, t.ATTENTION_MASK, t.TOKEN_TYPE_IDS)


def text_models(
    name: str, pipeline: TextPipeline, folder: Path, placement: StagePlacement
) -> list[Blueprint]:
    """The pipeline's own ensemble comes last."""
    pipeline = pipeline.model_copy(update={"model": portable(pipeline.model, folder)})
    task = text_task(pipeline.task)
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
            "token_classifier" if task.per_token else "classifier",
            [*_TOKENS, t.POSITION_IDS, *([t.WANTED] if task.per_token else [])],
            [t.TOKEN_PREDICTIONS, t.TOKENS, *task.ranked] if task.per_token else [t.PREDICTIONS],
            ClassifierSettings.taken_from(pipeline),
            placement.network(pipeline),
        ),
        stage(
            f"{name}_{task.answers}",
            f"Turns the network's answer into {task.answers} with scores.",
            "text_results",
            [*task.reads, *marks, t.TRUNCATED],
            task.outputs,
            task.settings_type.taken_from(pipeline),
            placement.light(pipeline),
        ),
    ]
    custom = custom_steps(name, pipeline, t.TEXTS, folder, placement)
    whole = custom.around(stages, name, f"Texts to {task.answers}.", t.TEXTS, pipeline.max_items)
    return [*custom.before, *stages, *custom.after, whole]
