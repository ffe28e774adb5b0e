from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar, Unpack

from typer import BadParameter, Exit, Option

from tritonpipe.cli.connection import connect
from tritonpipe.cli.eval_reports import report
from tritonpipe.cli.flags import (
    ApiKey,
    AsJson,
    CandidateLabels,
    HypothesisTemplate,
    ModelName,
    SpecFile,
    TextColumn,
    Url,
    labels_parameter,
)
from tritonpipe.cli.terminal import complain, print_json, with_progress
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

    def track(
        self, results: Iterable[Result | TritonpipeError], places: Sequence[object]
    ) -> Iterator[Result | None]:
        """Shows progress. An error is reported with its item's place, and becomes None."""
        self.listed += len(places)
        shown = with_progress(results, len(places), "Evaluating")
        for place, result in zip(places, shown, strict=True):
            if isinstance(result, TritonpipeError):
                self.failed.append(str(place))
                complain(f"{place}: {result}")
            yield None if isinstance(result, TritonpipeError) else result


def command(
    annotations: Annotated[Path | None, Option(help="COCO annotations, for a detector.")] = None,
    images: Annotated[
        Path | None,
        Option(
            help="The folder of their pictures. Alone, pictures for an image classifier or "
            "embedder: a sub-folder for each class, or files named by their class."
        ),
    ] = None,
    file: Annotated[
        Path | None,
        Option(
            help="A table in CSV, TSV or JSON Lines: texts with labels for a classifier, pairs "
            "with ratings for an embedder, or queries, documents and labels for a reranker. "
            "Or SQuAD's JSON, for question answering."
        ),
    ] = None,
    text_column: TextColumn = None,
    pair_column: Annotated[str | None, Option(help="The column of a pair's second text.")] = None,
    label_column: Annotated[str | None, Option(help="The column that holds the label.")] = None,
    candidate_labels: CandidateLabels = None,
    hypothesis_template: HypothesisTemplate = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    model: ModelName = None,
    spec: SpecFile = None,
) -> None:
    """Measure a pipeline on labelled data, with the usual figure for its task."""
    tally = Tally()
    scores: object
    if annotations and images and not file:
        truth = _with_pictures(coco.Annotations.read(annotations), images, tally)
        paths = [images / image.file_name for image in truth.images]
        with connect(DETECTOR, url, spec, model, api_key) as (client, name):
            found = client.detect_many(paths, model=name, **coco.OPTIONS)
            scores = coco.score_detections(truth, tally.track(found, paths))
    elif file and not (annotations or images):
        if file != STDIN and not file.exists():
            raise InvalidInput(f"{file}: No such file or directory")
        columns = Columns(text_column, label_column, pair_column)
        kinds = [ANSWERER, *_FILE_SCORERS] if file.suffix.lower() == ".json" else _FILE_SCORERS
        usual, *others = dict.fromkeys(kinds)
        with connect(usual, url, spec, model, api_key, others) as (client, name):
            tensors = tensor_names(client.metadata(name))
            kind = next(
                kind for kind in KINDS if kind in _FILE_SCORERS and kind.offered_by(*tensors)
            )
            zero_shot = ClassifyOptions(
                candidate_labels=labels_parameter(candidate_labels),
                hypothesis_template=hypothesis_template,
            )
            scorers = _FILE_SCORERS | {CLASSIFIER: partial(_score_labels, **zero_shot)}
            scores = scorers[kind](client, name, file, columns, tally)
    elif images and not file:
        pictures = read_class_folder(images)
        others = [IMAGE_EMBEDDER, DETECTOR]
        with connect(IMAGE_CLASSIFIER, url, spec, model, api_key, others) as (client, name):
            scores = _score_folder(client, name, pictures, tally)
    else:
        raise BadParameter("give --annotations and --images, or --images alone, or --file")

    if as_json:
        print_json({"model": name, **vars(scores), "failed": len(tally.failed)})
    else:
        report(scores, name)
    if tally.failed:
        scored, noun = tally.listed - len(tally.failed), "pictures" if images else "texts"
        complain(f"these figures are for only {scored} of the {tally.listed} {noun}")
        raise Exit(1)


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


_FILE_SCORERS: dict[PipelineKind, Callable[[Client, str, Path, Columns, Tally], object]] = {
    CLASSIFIER: _score_labels,
    TEXT_EMBEDDER: _score_cosines,
    RERANKER: _score_ranks,
    ANSWERER: _score_answers,
}
"""With no --model, the first kind that the server has is taken. `report` prints what they give."""


def _score_folder(
    client: Client, model: str, pictures: Sequence[LabelledPicture], tally: Tally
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


def _with_pictures(truth: coco.Annotations, folder: Path, tally: Tally) -> coco.Annotations:
    """Less the images whose files are not in `folder`. They count as failed."""
    present, failed = [], tally.failed
    for image in truth.images:
        if (folder / image.file_name).exists():
            present.append(image)
        else:
            failed.append(image.file_name)
    tally.listed += len(failed)
    if not present:
        raise InvalidInput(f"{folder} holds none of the pictures, such as {Path(failed[0]).name}")
    if failed:
        complain(f"{folder} lacks {len(failed)} of the pictures, such as {failed[0]}")
    return truth.model_copy(update={"images": present})
