"""The items that the works run on, and how the answers to them are scored.

A score takes the data folder, an answer to each item, and the reference contender's answers.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tritonpipe.contract.results import Detection, Detections
from tritonpipe.evaluation import coco, similarity
from tritonpipe.evaluation.pairs import RatedPair, read_rated_pairs
from tritonpipe.files.texts import Columns, read_table
from tritonpipe.tasks.image_embedding import Embedding

BATCH = 32
"""Texts in a request for embeddings."""

Found = list[dict[str, Any]]
"""A picture's detections, each with a `label`, a `score` and a `box`, as in our JSON."""


@cache
def photos(data: Path) -> list[bytes]:
    return [path.read_bytes() for path in _photo_paths(data)]


@cache
def sentences(data: Path) -> list[str]:
    return [example.text for example in _sst2(data)]


@cache
def text_batches(data: Path) -> list[list[str]]:
    """Both texts of each STS-B pair. The last batch is filled up from the first."""
    texts = [text for each in _stsb(data) for text in (each.text, each.pair)]
    texts += texts[: -len(texts) % BATCH]
    return [texts[first : first + BATCH] for first in range(0, len(texts), BATCH)]


def average_precision(data: Path, answers: list[Found], reference: object) -> str:
    truth = coco.Annotations.read(data / "coco" / "instances.json")
    by_name = {
        path.name: tuple(Detection(it["label"], 0, it["score"], it["box"]) for it in found)
        for path, found in zip(_photo_paths(data), answers, strict=True)
    }
    results = [Detections(it.width, it.height, by_name[it.file_name]) for it in truth.images]
    return f"AP {100 * coco.score_detections(truth, results).ap:.1f}"


def right_labels(data: Path, answers: list[str], reference: object) -> str:
    truth = [("NEGATIVE", "POSITIVE")[int(example.label)] for example in _sst2(data)]
    return f"{sum(given == true for given, true in zip(answers, truth, strict=True))} right"


def spearman(data: Path, answers: list[np.ndarray], reference: object) -> str:
    pairs = _stsb(data)
    embeddings = map(Embedding, np.concatenate(answers)[: 2 * len(pairs)])
    return f"Spearman {100 * similarity.score_similarities(pairs, embeddings).spearman:.1f}"


def agreeing_crops(data: Path, answers: list[Found], reference: list[Found]) -> str:
    """How many crops the reference cut too, within two pixels, and gave the same label."""

    def same(one: dict[str, Any], other: dict[str, Any]) -> bool:
        labels = {it["attributes"]["kind"]["label"] for it in (one, other)}
        return len(labels) == 1 and np.allclose(one["box"], other["box"], rtol=0, atol=2)

    agreed = [
        any(same(one, other) for other in expected)
        for found, expected in zip(answers, reference, strict=True)
        for one in found
    ]
    return (
        f"{len(agreed)} crops" if answers is reference else f"{sum(agreed)} of {len(agreed)} agree"
    )


def _photo_paths(data: Path) -> list[Path]:
    return sorted((data / "coco" / "images").glob("*.jpg"))


def _sst2(data: Path) -> list[Any]:
    return read_table(data / "sst2" / "dev.tsv", Columns(), labelled=True)


def _stsb(data: Path) -> list[RatedPair]:
    return read_rated_pairs(data / "stsb" / "dev.csv", similarity.COLUMNS, Columns())
