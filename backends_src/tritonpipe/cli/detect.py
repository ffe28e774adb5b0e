from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

from tritonpipe.cli import detection_flags as rule
from tritonpipe.cli.connection import connect
from tritonpipe.cli.flags import ApiKey, AsJson, ModelName, Pictures, SpecFile, Url
from tritonpipe.cli.results import report_pictures, show_detections
from tritonpipe.client.client import each
from tritonpipe.contract.results import Detections
from tritonpipe.files.pictures import annotated_paths, find_pictures, save_annotated
from tritonpipe.tasks.task import DETECTOR

_IN_FLIGHT = 8


def command(
    context: Context,
    paths: Pictures,
    out: Annotated[
        Path | None, Option(help="A folder for annotated copies; for one picture, a file will do.")
    ] = None,
    score_threshold: rule.ScoreThreshold = None,
    iou_threshold: rule.IouThreshold = None,
    top_k: rule.TopK = None,
    min_width: rule.MinSide = None,
    min_height: rule.MinSide = None,
    classes: rule.Classes = None,
    class_agnostic: rule.ClassAgnostic = False,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    model: ModelName = None,
    spec: SpecFile = None,
) -> None:
    """Find objects in pictures."""
    files = find_pictures(paths)
    copies = annotated_paths(files, out) if out else None
    options = rule.detect_options(context)
    with connect(DETECTOR, url, spec, model, api_key) as (client, name):

        def detect(index: int) -> Detections:
            found = client.detect(files[index], model=name, **options)
            if copies:
                save_annotated(files[index], found, copies[index])
            return found

        results = each(detect, range(len(files)), _IN_FLIGHT)
        reported = report_pictures(files, results, "Detecting", as_json, show_detections)
        failed = sum(result is None for result in reported)
    raise Exit(int(failed > 0))
