"""Cropped pictures in; a score for each class out."""

import logging

from tritonpipe.contract.settings import Activation, ImageClassifierSettings
from tritonpipe.contract.tensors import CLASS_SCORES, Array
from tritonpipe.errors import ModelError, blame
from tritonpipe.stages.image_network import VectorStage
from tritonpipe.stages.stage import Context
from tritonpipe.text.scores import ACTIVATIONS

# Quantised probabilities come in steps of 1/256, so the many small ones are rounded to 0.
_SUM_OF_PROBABILITIES = (0.98, 1.02)
_SUM_IF_QUANTISED = (0.3, 1.3)

log = logging.getLogger(__name__)


class ImageClassifier(VectorStage):
    output = CLASS_SCORES

    def __init__(self, context: Context) -> None:
        from tritonpipe.networks.image_vectors import load_classifier

        settings = ImageClassifierSettings.from_parameters(context.parameters)
        super().__init__(context, settings, load_classifier)
        with blame(settings.model):
            stated = settings.activation or self.card.activation
            self._activation = ACTIVATIONS[stated or _infer_activation(self.runner.sample)]

    def finish(self, vectors: Array) -> Array:
        return self._activation(vectors)


def _infer_activation(sample: Array) -> Activation:
    """The activation that an exported file needs, by its output for the sample photo."""
    within = sample.min() >= 0 and sample.max() <= 1
    least, most = _SUM_IF_QUANTISED if (sample == 0).any() else _SUM_OF_PROBABILITIES
    if len(sample) > 1 and within and least <= sample.sum() <= most:
        log.info("its output is probabilities, so activation is none")
        return "none"
    # Whole numbers are a quantised output whose scale the file does not state.
    if len(sample) > 1 and not within and (sample % 1).any():
        log.warning(
            "warning: taking its output as logits for a softmax; set activation to softmax to say "
            "so, or to sigmoid if a picture may have several labels"
        )
        return "softmax"
    raise ModelError(
        f"can't tell what its output is: on a sample photo it runs from {sample.min():.3g} to "
        f"{sample.max():.3g}; set activation to softmax or sigmoid for logits, or none for scores"
    )
