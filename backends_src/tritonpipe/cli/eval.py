from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

from typer import BadParameter, Exit, Option

from tritonpipe.cli.connection import connect
from tritonpipe.cli.flags import ApiKey, AsJson, ModelName, SpecFile, TextColumn, Url
from tritonpipe.cli.terminal import complain, out, print_json, printable, say, table, with_progress
from tritonpipe.client.client import Client
from tritonpipe.errors import InvalidInput, TritonpipeError, blame
from tritonpipe.evaluation import accuracy, coco, image_accuracy, neighbours
from tritonpipe.files.class_folders import LabelledPicture, read_class_folder
from tritonpipe.files.texts import Columns, read_table
from tritonpipe.tasks.task import (
    CLASSIFIER,
    DETECTOR,
    IMAGE_CLASSIFIER,
    IMAGE_EMBEDDER,
    tensor_names,
)

Result = TypeVar("Result")
FolderScores = image_accuracy.TopScores | neighbours.NeighbourScores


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
        Path | None, Option(help="Labelled texts in CSV, TSV or JSON Lines, for a classifier.")
    ] = None,
    text_column: TextColumn = None,
    label_column: Annotated[str | None, Option(help="The column that holds the label.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    model: ModelName = None,
    spec: SpecFile = None,
) -> None:
    """Measure a detector's COCO AP, or the accuracy of a classifier or an image embedder."""
    failed: list[str] = []
    scores: coco.DetectionScores | accuracy.ClassificationScores | FolderScores
    if annotations and images and not file:
        truth = coco.Annotations.read(annotations)
        listed = len(truth.images)
        truth = _with_pictures(truth, images, failed)
        paths = [images / image.file_name for image in truth.images]
        with connect(DETECTOR, url, spec, model, api_key) as (client, name):
            found = client.detect_many(paths, model=name, **coco.OPTIONS)
            scores = coco.score_detections(truth, _tracked(found, paths, failed))
    elif file and not (annotations or images):
        examples = read_table(file, Columns(text_column, label_column), labelled=True)
        listed = len(examples)
        with connect(CLASSIFIER, url, spec, model, api_key) as (client, name):
            labels = accuracy.model_labels(client, name)
            with blame(str(file)):
                ids = accuracy.true_ids(examples, labels)
            results = client.classify_many([(e.text, e.pair) for e in examples], model=name)
            places = [f"line {example.line}" for example in examples]
            scores = accuracy.score_classifications(labels, ids, _tracked(results, places, failed))
    elif images and not file:
        pictures = read_class_folder(images)
        listed = len(pictures)
        others = [IMAGE_EMBEDDER, DETECTOR]
        with connect(IMAGE_CLASSIFIER, url, spec, model, api_key, others) as (client, name):
            scores = _score_folder(client, name, pictures, failed)
    else:
        raise BadParameter("give --annotations and --images, or --images alone, or --file")

    if as_json:
        print_json({"model": name, **vars(scores), "failed": len(failed)})
    elif isinstance(scores, coco.DetectionScores):
        _show_ap(scores)
    elif isinstance(scores, image_accuracy.TopScores):
        _show_top(name, scores)
    elif isinstance(scores, neighbours.NeighbourScores):
        _show_neighbours(name, scores)
    else:
        _show_accuracy(scores)
    if failed:
        noun = "pictures" if images else "texts"
        complain(f"these figures are for only {listed - len(failed)} of the {listed} {noun}")
        raise Exit(1)


def _score_folder(
    client: Client, model: str, pictures: Sequence[LabelledPicture], failed: list[str]
) -> FolderScores:
    paths = [picture.path for picture in pictures]
    metadata = client.metadata(model)
    if DETECTOR.fits(metadata) and not IMAGE_CLASSIFIER.offered_by(*tensor_names(metadata)):
        raise BadParameter(f"{model} is a detector, so give --annotations with --images")
    if IMAGE_EMBEDDER.fits(metadata):
        classes = [picture.class_name for picture in pictures]
        neighbours.check_classes(classes)
        embeddings = client.embed_image_many(paths, model=model)
        return neighbours.score_neighbours(classes, _tracked(embeddings, paths, failed))
    truth = image_accuracy.true_ids(pictures, image_accuracy.model_classes(client, model))
    rankings = client.classify_image_many(paths, model=model, top_labels=image_accuracy.TOP)
    return image_accuracy.score_rankings(truth, _tracked(rankings, paths, failed))


def _with_pictures(truth: coco.Annotations, folder: Path, failed: list[str]) -> coco.Annotations:
    """Less the images whose files are not in `folder`. Their names are added to `failed`."""
    present = []
    for image in truth.images:
        if (folder / image.file_name).exists():
            present.append(image)
        else:
            failed.append(image.file_name)
    if not present:
        raise InvalidInput(f"{folder} holds none of the pictures, such as {Path(failed[0]).name}")
    if failed:
        complain(f"{folder} lacks {len(failed)} of the pictures, such as {failed[0]}")
    return truth.model_copy(update={"images": present})


def _tracked(
    results: Iterable[Result | TritonpipeError], places: Sequence[object], failed: list[str]
) -> Iterator[Result | None]:
    for place, result in zip(
        places, with_progress(results, len(places), "Evaluating"), strict=True
    ):
        if isinstance(result, TritonpipeError):
            failed.append(str(place))
            complain(f"{place}: {result}")
        yield None if isinstance(result, TritonpipeError) else result


def _show_ap(scores: coco.DetectionScores) -> None:
    rows = {"boxes": ""} | (
        {"masks": "mask_"} if isinstance(scores, coco.SegmentationScores) else {}
    )
    kind = [""] if len(rows) > 1 else []
    grid = table(*kind, "pictures>", "AP>", "AP50>", "AP75>", "small>", "medium>", "large>")
    for title, prefix in rows.items():
        names = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")
        values = (getattr(scores, prefix + name) for name in names)
        cells = ("-" if value is None else f"{100 * value:.1f}" for value in values)
        grid.add_row(*([title] if kind else []), str(scores.images), *cells)
    out.print(grid)
    if isinstance(scores, coco.SegmentationScores) and scores.no_mask_ap:
        say(f"No mask AP: {scores.no_mask_ap}")
    if scores.unmatched_labels:
        say(f"Left out, as no class has their name: {', '.join(scores.unmatched_labels)}")


def _show_top(model: str, scores: image_accuracy.TopScores) -> None:
    for rank, share, count in (
        (1, scores.accuracy, scores.correct),
        (image_accuracy.TOP, scores.top5_accuracy, scores.top5_correct),
    ):
        out.print(
            f"Top-{rank} accuracy of {printable(model)} {share:.2%}: {count} of {scores.total}",
            style="bold",
        )
    if scores.ambiguous:
        say(f"Pictures whose name fits several classes, any of which counts: {scores.ambiguous}")
    if not scores.correct:
        say("Nothing was right. If the names are numbers, they were read as the model's class ids.")


def _show_neighbours(model: str, scores: neighbours.NeighbourScores) -> None:
    figures = (
        f"{scores.accuracy:.2%}: {scores.correct} of {scores.total}, in {scores.classes} classes"
    )
    out.print(f"Nearest-neighbour accuracy of {printable(model)} {figures}", style="bold")
    if scores.alone:
        say(f"Pictures that are alone in their class, and so not scored: {scores.alone}")


def _show_accuracy(scores: accuracy.ClassificationScores) -> None:
    out.print(f"Accuracy {scores.accuracy:.2%}: {scores.correct} of {scores.total}", style="bold")
    grid = table("true \\ predicted", *(f"{printable(label)}>" for label in scores.labels))
    for label, row in zip(scores.labels, scores.confusion, strict=True):
        grid.add_row(printable(label), *map(str, row))
    out.print(grid)
