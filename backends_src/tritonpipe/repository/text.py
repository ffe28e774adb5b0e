"""The models of a text pipeline."""

from pathlib import Path

from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import ClassifierSettings, Model, TokenizerSettings
from tritonpipe.repository.blueprint import Blueprint, Step, ensemble, stage
from tritonpipe.repository.fit import Fit
from tritonpipe.repository.spec import TextPipeline
from tritonpipe.repository.user_files import portable


def text_models(name: str, pipeline: TextPipeline, folder: Path, fit: Fit) -> list[Blueprint]:
    """The pipeline's own ensemble comes last."""
    pipeline = pipeline.model_copy(update={"model": portable(pipeline.model, folder)})
    tokens = [t.TOKEN_IDS, t.ATTENTION_MASK, t.TOKEN_TYPE_IDS]
    stages = [
        stage(
            f"{name}_tokenizer",
            "Turns texts, or pairs of them, into token ids.",
            "tokenizer",
            t.TEXTS,
            [*tokens, t.TRUNCATED],
            TokenizerSettings.taken_from(pipeline),
            fit.light(pipeline),
        ),
        stage(
            f"{name}_classifier",
            "Runs the network, and gives its logits.",
            "classifier",
            [*tokens, t.POSITION_IDS],
            [t.PREDICTIONS],
            ClassifierSettings.taken_from(pipeline),
            fit.network(pipeline),
        ),
        stage(
            f"{name}_labels",
            "Turns logits into labels with scores.",
            "labels",
            [t.PREDICTIONS, t.TRUNCATED],
            t.CLASSIFICATION_RESULTS,
            Model.taken_from(pipeline),
            fit.light(pipeline),
        ),
    ]
    steps = [Step(model) for model in stages]
    results = t.CLASSIFICATION_RESULTS
    return [
        *stages,
        ensemble(name, "Texts to labels.", t.TEXTS, results, steps, pipeline.max_items),
    ]
