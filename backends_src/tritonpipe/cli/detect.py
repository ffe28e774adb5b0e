from pathlib import Path
from typing import Annotated

from typer import BadParameter, Context, Exit, Option

from tritonpipe.cli import detection_flags as rule
from tritonpipe.cli import flags
from tritonpipe.cli.batch import Report, by_path, check_out, picture_batch, send_pictures
from tritonpipe.cli.connection import connect
from tritonpipe.cli.results import show_detections
from tritonpipe.contract.results import Detections
from tritonpipe.files import coco_results, table_writers
from tritonpipe.files.batches import Batch
from tritonpipe.files.coco_results import CocoIds, CocoWriter
from tritonpipe.files.outputs import ResultWriter, check_folder
from tritonpipe.files.pictures import annotated_paths, save_annotated
from tritonpipe.files.result_columns import DETECTION_COLUMNS
from tritonpipe.tasks.task import DETECTOR


def command(
    context: Context,
    paths: flags.Pictures = None,
    file: flags.PictureFile = None,
    file_column: flags.FileColumn = None,
    out: Annotated[
        Path | None,
        Option(
            help="A .csv, .tsv or .jsonl table, or a .json file of COCO results. Any other name is "
            "a folder for annotated copies, or for one picture the copy itself."
        ),
    ] = None,
    annotations: Annotated[
        Path | None, Option(help="COCO annotations, whose image and category ids --out gets.")
    ] = None,
    score_threshold: rule.ScoreThreshold = None,
    iou_threshold: rule.IouThreshold = None,
    top_k: rule.TopK = None,
    min_width: rule.MinSide = None,
    min_height: rule.MinSide = None,
    classes: rule.Classes = None,
    class_agnostic: rule.ClassAgnostic = False,
    as_json: flags.AsJson = False,
    url: flags.Url = None,
    api_key: flags.ApiKey = None,
    model: flags.ModelName = None,
    spec: flags.SpecFile = None,
) -> None:
    """Find objects in pictures."""
    batch = picture_batch(paths, file, file_column)
    writer, copies = None, {}
    if out and out.suffix.lower() in (*table_writers.SUFFIXES, coco_results.SUFFIX):
        check_out(out, batch, [coco_results.SUFFIX], also_read=annotations)
        batch, writer = _writer(out, batch, annotations)
    elif annotations:
        raise BadParameter(
            "it gives ids to --out F.json, or to a table", param_hint="--annotations"
        )
    elif out:
        copies = _copies(out, batch)
    options = rule.detect_options(context)
    with connect(DETECTOR, url, spec, model, api_key) as (client, name):

        def detect(picture: Path) -> Detections:
            found = client.detect(picture, model=name, **options)
            if copies:
                save_annotated(picture, found, copies[picture])
            return found

        report = Report(batch, writer, as_json, by_path(show_detections))
        raise Exit(report.follow(send_pictures(batch, detect), "Detecting"))


def _writer(out: Path, batch: Batch, annotations: Path | None) -> tuple[Batch, ResultWriter]:
    """A picture that the annotations don't list comes back in the batch with an error."""
    ids = CocoIds.annotated(batch.pictures, annotations) if annotations else None
    if ids:
        batch = batch.failing(ids.problems)
    if out.suffix.lower() == coco_results.SUFFIX:
        return batch, CocoWriter(out, ids or CocoIds.numbered(batch.pictures))
    return batch, table_writers.table_writer(
        out, batch.header, DETECTION_COLUMNS, more_cells=ids.cells if ids else None
    )


def _copies(out: Path, batch: Batch) -> dict[Path, Path]:
    pictures = list(dict.fromkeys(batch.pictures))
    copies = annotated_paths(pictures, out)
    check_folder(out.parent if copies == [out] else out)
    return dict(zip(pictures, copies, strict=True))
