"""The kinds of labelled data that `eval` takes, and how a pipeline is run and scored on each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar, Unpack

from typer import BadParameter

from tritonpipe.cli.terminal import complain, with_progress
from tritonpipe.client.client import Client
from tritonpipe.client.options import ClassifyOptions
from tritonpipe.errors import InvalidInput, TritonpipeError, blame
from tritonpipe.evaluation import (
    accuracy,
    coco,
    image_accuracy,
    neighbours,
    reranking,
    similarity,
    squad,
)
from tritonpipe.evaluation.pairs import read_rated_pairs
from tritonpipe.files.class_folders import LabelledPicture, read_class_folder
from tritonpipe.files.texts import STDIN, Columns, read_table
from tritonpipe.tasks.task import (
    ANSWERER,
    CLASSIFIER,
    DETECTOR,
    IMAGE_CLASSIFIER,
    IMAGE_EMBEDDER,
    KINDS,
    RERANKER,
    TEXT_EMBEDDER,
    PipelineKind,
    tensor_names,
)

Result = TypeVar("Result")


@dataclass
class Tally:
    """How many items the data lists, and which of them got no result."""

    listed: int = 0
    failed: list[str] = field(default_factory=list)
    truncated: int = 0
    seconds: float = 0
    """How long the results took to come."""

    def track(
        self, results: Iterable[Result | TritonpipeError], places: Sequence[object]
    ) -> Iterator[Result | None]:
        """Shows progress. An error is reported with its item's place, and becomes None."""
        self.listed += len(places)
        shown, start = with_progress(results, len(places), "Evaluating"), perf_counter()
        for place, result in zip(places, shown, strict=True):
            self.seconds = perf_counter() - start
            self.truncated += getattr(result, "truncated", False)
            if isinstance(result, TritonpipeError):
                self.failed.append(str(place))
                complain(f"{place}: {result}")
            yield None if isinstance(result, TritonpipeError) else result


@dataclass(frozen=True)
class LabelledData:
    kinds: Sequence[PipelineKind]
    """The pipelines that it can score. With no --model, the first that the server has is taken."""
    score: Callable[[Client, str, Tally], object]
    """Runs the pipeline of that name, and gives what `report` prints."""
    noun: str
    missing: Sequence[str] = ()
    """The items that it lists and does not hold. They count as failed."""


def coco_pictures(annotations: Path, folder: Path) -> LabelledData:
    truth = coco.Annotations.read(annotations)
    present = [image for image in truth.images if (folder / image.file_name).exists()]
    names = {image.file_name for image in present}
    missing = [image.file_name for image in truth.images if image.file_name not in names]
    if not present:
        raise InvalidInput(f"{folder} holds none of the pictures, such as {Path(missing[0]).name}")
    if missing:
        complain(f"{folder} lacks {len(missing)} of the pictures, such as {missing[0]}")
    truth = truth.model_copy(update={"images": present})
    paths = [folder / image.file_name for image in present]

    def score(client: Client, model: str, tally: Tally) -> object:
        found = client.detect_many(paths, model=model, **coco.OPTIONS)
        return coco.score_detections(truth, tally.track(found, paths))

    return LabelledData([DETECTOR], score, "pictures", missing)


def class_folder(folder: Path) -> LabelledData:
    score = partial(_score_folder, read_class_folder(folder))
    return LabelledData([IMAGE_CLASSIFIER, IMAGE_EMBEDDER, DETECTOR], score, "pictures")


def text_file(file: Path, columns: Columns, zero_shot: ClassifyOptions) -> LabelledData:
    if file != STDIN and not file.exists():
        raise InvalidInput(f"{file}: No such file or directory")
    scorers: dict[PipelineKind, Callable[[Client, str, Path, Columns, Tally], object]] = {
        CLASSIFIER: partial(_score_labels, **zero_shot),
        TEXT_EMBEDDER: _score_cosines,
        RERANKER: _score_ranks,
        ANSWERER: _score_answers,
    }

    def score(client: Client, model: str, tally: Tally) -> object:
        tensors = tensor_names(client.metadata(model))
        kind = next(kind for kind in KINDS if kind in scorers and kind.offered_by(*tensors))
        return scorers[kind](client, model, file, columns, tally)

    first = [ANSWERER] if file.suffix.lower() == ".json" else []
    return LabelledData(list(dict.fromkeys([*first, *scorers])), score, "texts")


def _score_labels(
    client: Client,
    model: str,
    file: Path,
    columns: Columns,
    tally: Tally,
    **options: Unpack[ClassifyOptions],
) -> object:
    examples = read_table(file, columns, labelled=True)
    candidates = accuracy.candidate_labels(client, model, examples, options.get("candidate_labels"))
    options["candidate_labels"] = candidates
    labels = candidates or accuracy.model_labels(client, model)
    with blame(str(file)):
        ids = accuracy.true_ids(examples, labels)
    results = client.classify_many([(e.text, e.pair) for e in examples], model=model, **options)
    places = [f"line {example.line}" for example in examples]
    return accuracy.score_classifications(labels, ids, tally.track(results, places))


def _score_cosines(
    client: Client, model: str, file: Path, columns: Columns, tally: Tally
) -> object:
    with blame(f"{model} is {TEXT_EMBEDDER.a_pipeline}"):
        pairs = read_rated_pairs(file, similarity.COLUMNS, columns)
    texts = [text for each in pairs for text in (each.text, each.pair)]
    places = [f"line {each.line}" for each in pairs for _ in range(2)]
    embeddings = tally.track(client.embed_many(texts, model=model), places)
    return similarity.score_similarities(pairs, embeddings)


def _score_ranks(client: Client, model: str, file: Path, columns: Columns, tally: Tally) -> object:
    with blame(f"{model} is {RERANKER.a_pipeline}"):
        pairs = read_rated_pairs(file, reranking.COLUMNS, columns)
    results: Iterable[Any] = client.run(model, [(each.text, each.pair) for each in pairs])
    places = [f"line {each.line}" for each in pairs]
    return reranking.score_rerankings(pairs, tally.track(results, places))


def _score_answers(client: Client, model: str, file: Path, _: Columns, tally: Tally) -> object:
    with blame(f"{model} is {ANSWERER.a_pipeline}"):
        examples = squad.read_squad(file)
    results: Iterable[Any] = client.run(model, [(each.question, each.context) for each in examples])
    places = [f"question {number}" for number in range(1, len(examples) + 1)]
    return squad.score_answers(examples, tally.track(results, places))


def _score_folder(
    pictures: Sequence[LabelledPicture], client: Client, model: str, tally: Tally
) -> object:
    paths = [picture.path for picture in pictures]
    metadata = client.metadata(model)
    if DETECTOR.fits(metadata) and not IMAGE_CLASSIFIER.offered_by(*tensor_names(metadata)):
        raise BadParameter(f"{model} is a detector, so give --annotations with --images")
    if IMAGE_EMBEDDER.fits(metadata):
        classes = [picture.class_name for picture in pictures]
        neighbours.check_classes(classes)
        embeddings = client.embed_image_many(paths, model=model)
        return neighbours.score_neighbours(classes, tally.track(embeddings, paths))
    truth = image_accuracy.true_ids(pictures, image_accuracy.model_classes(client, model))
    rankings = client.classify_image_many(paths, model=model, top_labels=image_accuracy.TOP)
    return image_accuracy.score_rankings(truth, tally.track(rankings, paths))
