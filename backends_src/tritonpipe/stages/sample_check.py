"""Tries a detector on the sample photo as it loads, to catch one that would answer nonsense."""

import logging
from typing import TYPE_CHECKING

from tritonpipe.errors import ModelError, blame
from tritonpipe.vision.framing import Size
from tritonpipe.vision.labels import LabelMap
from tritonpipe.vision.sample import sample_picture
from tritonpipe.vision.ssd import Layers, Rule, parse

if TYPE_CHECKING:
    from tritonpipe.networks.image_runner import ImageRunner
    from tritonpipe.networks.selection import HeadDecoder

ON_THE_SAMPLE = "on the sample photo"
# A quantised score can be a step beyond either end.
_SCORE_SLACK = 0.01
_FOUND_SCORE = 0.25
# As a fraction of the photo's side. Boxes in the wrong unit shrink to a speck.
_FOUND_SIDE = 0.05

log = logging.getLogger(__name__)


def check_on_sample(runner: "ImageRunner", head: "HeadDecoder", labels: LabelMap) -> None:
    """Stops on output that can't be right, and warns of output that is unlikely to be."""
    picture = sample_picture()
    [forward_pass] = runner.run([picture])
    with blame(ON_THE_SAMPLE):
        head.check_outputs(forward_pass)
    scores = head.scores(forward_pass)
    if scores.size and (scores.min() < -_SCORE_SLACK or scores.max() > 1 + _SCORE_SLACK):
        raise ModelError(
            f"{ON_THE_SAMPLE}: its scores run from {scores.min():.3g} to {scores.max():.3g}, "
            "outside 0..1, so the head is reading other values, such as logits, keypoints or "
            "angles; check head, or use head: raw with a parser"
        )

    if labels.coco80_ids():
        [layers] = head.layers(forward_pass, [_FOUND_SCORE])
        _expect_the_person(layers, picture.source, labels)


def _expect_the_person(layers: Layers, size: Size, labels: LabelMap) -> None:
    side = min(size) * _FOUND_SIDE
    rule = Rule(
        len(labels), _FOUND_SCORE, 1, len(layers.scores) + 1, min_width=side, min_height=side
    )
    found = parse(layers, size, rule).class_ids.tolist()
    if not set(found) & set(labels.find("person")):
        log.warning(
            "warning: this model has COCO's labels, but finds %s in a sample photo of a person; "
            "check pixel_range, mean, std, channels, head and labels",
            f'"{labels.name(found[0])}" and no person' if found else "nothing",
        )
