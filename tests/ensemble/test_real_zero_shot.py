"""The zero-shot example through a real Triton, beside transformers' pipeline."""

import pytest
import transformers

from tests.support import ROOT
from tests.support.server import Server
from tritonpipe import Client

pytestmark = [pytest.mark.slow, pytest.mark.server]

TEXTS = [
    "I was charged twice for one order.",
    "The parcel has been sitting in a depot for nine days.",
    "It says </s> on the screen, and the lid came off.",
]
SPEC = {
    "candidate_labels": ["billing", "delivery", "a faulty product"],
    "hypothesis_template": "This message is about {}.",
}


def test_bart_gives_the_scores_of_transformers():
    reference = transformers.pipeline(
        "zero-shot-classification", "facebook/bart-large-mnli", device="cpu"
    )
    spec = ROOT / "examples" / "zero-shot" / "pipelines.yaml"
    with Server("--spec", spec) as server, Client(server.url) as client:
        for options in ({}, {"candidate_labels": ["anger, mild", "joy"], "multi_label": True}):
            results = client.run("topics", TEXTS, **options)
            for found, expected in zip(results, reference(TEXTS, **SPEC | options), strict=True):
                assert [each.label for each in found.labels] == expected["labels"]
                scores = [each.score for each in found.labels]
                assert scores == pytest.approx(expected["scores"], abs=1e-4)
