"""Tries a detector on the sample photo as it loads, to catch one that would answer nonsense."""

import logging
from typing import TYPE_CHECKING

from tritonpipe.errors import ModelError, blame
from tritonpipe.vision.labels import Labels
from tritonpipe.vision.sample import sample_picture
from tritonpipe.vision.ssd import Rule, parse

if TYPE_CHECKING:
    from tritonpipe.networks.runner import Runner
    from tritonpipe.networks.selection import Head

ON_THE_SAMPLE = "on the sample photo"
# A quantised score can be a step beyond either end.
_SCORE_SLACK = 0.01
_FOUND_SCORE = 0.25
# In pixels. Boxes in the wrong unit shrink to a speck.
_FOUND_SIDE = 8

log = logging.getLogger(__name__)


def check_on_sample(runner: "Runner", head: "Head", labels: Labels) -> None:
    """Stops on output that can't be right, and warns of output that is unlikely to be."""
    picture = sample_picture()
    [done] = runner.run([picture])
    with blame(ON_THE_SAMPLE):
        head.require_finite(done)
    scores = head.scores(done)
    if scores.size and (scores.min() < -_SCORE_SLACK or scores.max() > 1 + _SCORE_SLACK):
        raise ModelError(
            f"{ON_THE_SAMPLE}: its scores run from {scores.min():.3g} to {scores.max():.3g}, "
            "outside 0..1, so its outputs are not what this head reads; check head and "
            "pixel_range, or use head: raw with a parser"
        )

    [layers] = head.layers(done, [_FOUND_SCORE])
    rule = Rule(len(labels), _FOUND_SCORE, 1, 1, min_width=_FOUND_SIDE, min_height=_FOUND_SIDE)
    if labels.coco80_ids() and not len(parse(layers, picture.source, rule).scores):
        log.warning(
            "warning: this model has COCO's labels, but finds nothing in a sample photo of a "
            "person; check pixel_range, mean, std, channels and head"
        )
