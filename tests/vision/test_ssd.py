import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.rule import plain_parse
from tritonpipe.vision.framing import Size
from tritonpipe.vision.ssd import Layers, Rule, parse

WILD = [math.nan, math.inf, -math.inf]


def layers(seed, rows, count):
    rng = np.random.default_rng(seed)
    table = np.hstack(
        [
            rng.choice([0, 0.3, 0.5, 0.7, 0.9, 1], (rows, 1)),
            rng.choice([-1, -0.5, 0, 0, 1, 1, 1.9, 2, 3, 4], (rows, 1)),
            rng.integers(-1, 6, (rows, 2)) / 8,
            rng.integers(3, 10, (rows, 2)) / 8,
        ]
    )
    table = np.where(rng.random(table.shape) < 0.02, rng.choice(WILD, table.shape), table)
    table = table.astype(np.float32)
    return Layers(count, table[:, 0], table[:, 1], table[:, 2:])


fractions = st.sampled_from([0, 0.3, 0.5, 0.7, 1])
rules = st.builds(
    Rule,
    class_count=st.integers(1, 4),
    score_threshold=fractions,
    iou_threshold=fractions,
    top_k=st.integers(1, 30),
    class_thresholds=st.dictionaries(st.integers(0, 3), fractions),
    min_width=st.sampled_from([0, 16, 32]),
    min_height=st.sampled_from([0, 8, 32]),
    only_classes=st.none(),
    class_agnostic=st.just(False),
)
counts = st.sampled_from([*WILD, -1, 0, 2.9, 10, 39.5, 60, 1e30])


@settings(max_examples=400)
@given(st.builds(layers, st.integers(0, 2**32), st.integers(0, 60), counts), rules)
def test_parse_follows_the_plain_rule(layers, rule):
    found = parse(layers, Size(64, 128), rule)
    rows = zip(found.scores.tolist(), found.class_ids, map(tuple, found.boxes_xyxy), strict=True)
    assert list(rows) == plain_parse(*vars(layers).values(), (64, 128), rule)


def two_classes_on_one_box(**rule):
    both = Layers(2, np.float32([0.7, 0.9]), np.float32([0, 1]), np.float32([[0, 0, 1, 1]] * 2))
    return parse(both, Size(9, 9), Rule(2, 0.7, 0.5, 10, **rule)).class_ids.tolist()


def test_a_score_equal_to_its_threshold_stays():
    assert two_classes_on_one_box() == [1, 0]


def test_class_agnostic_nms_compares_all_classes():
    assert two_classes_on_one_box(class_agnostic=True) == [1]


def test_an_unwanted_class_suppresses_nothing():
    assert two_classes_on_one_box(class_agnostic=True, only_classes=(0,)) == [0]
