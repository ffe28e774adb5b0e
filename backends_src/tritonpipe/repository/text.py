"""The models of a text pipeline."""

from dataclasses import replace
from pathlib import Path

from tritonpipe.contract import tensors as t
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
    inputs, wanted = task.inputs(), [t.WANTED] if t.WANTED in task.marks or task.per_token else []
    stages = [
        stage(
            f"{name}_tokenizer",
            "Turns texts, or pairs of them, into token ids.",
            "tokenizer",
            inputs,
            [*_TOKENS, *marks, t.TRUNCATED, t.SEQUENCE_COUNT],
            task.tokenizer_settings.taken_from(pipeline),
            placement.light(pipeline),
        ),
        stage(
            f"{name}_{task.network}",
            "Runs the network, and gives its logits.",
            "token_classifier" if task.per_token else "classifier",
            [*_TOKENS, t.POSITION_IDS, *wanted, t.SEQUENCE_COUNT],
            [t.TOKEN_PREDICTIONS, t.TOKENS, *task.ranked] if task.per_token else [t.PREDICTIONS],
            task.network_settings.taken_from(pipeline),
            placement.network(pipeline),
        ),
        stage(
            f"{name}_{task.answers}",
            f"Turns the network's answer into {task.answers} with scores.",
            "text_results",
            [*task.reads, *marks, t.TRUNCATED, t.SEQUENCE_COUNT],
            task.outputs,
            task.settings_type.taken_from(pipeline),
            placement.light(pipeline),
        ),
    ]
    custom = custom_steps(name, pipeline, inputs, folder, placement)
    whole = custom.around(stages, name, f"Texts to {task.answers}.", inputs, pipeline.max_items)
    return [*custom.before, *stages, *custom.after, whole]
