from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tritonpipe.cli.connection import DETECTOR, connect
from tritonpipe.cli.flags import ApiKey, AsJson, ModelName, SpecFile, Url
from tritonpipe.cli.results import show_detections
from tritonpipe.cli.terminal import complain, print_json, with_progress
from tritonpipe.client.client import DetectOptions, each
from tritonpipe.client.pictures import annotated_paths, find_pictures, save_annotated
from tritonpipe.contract.results import Detections
from tritonpipe.errors import TritonpipeError

_IN_FLIGHT = 8


def command(
    paths: Annotated[list[Path], Argument(help="Pictures, or folders of them.", readable=False)],
    out: Annotated[
        Path | None, Option(help="A folder for annotated copies; for one picture, a file will do.")
    ] = None,
    score_threshold: Annotated[float | None, Option(min=0, max=1, help="The lowest score.")] = None,
    iou_threshold: Annotated[float | None, Option(min=0, max=1, help="1 turns NMS off.")] = None,
    top_k: Annotated[int | None, Option(min=1, help="The most objects in a picture.")] = None,
    min_width: Annotated[float | None, Option(min=0, help="In pixels.")] = None,
    min_height: Annotated[float | None, Option(min=0, help="In pixels.")] = None,
    classes: Annotated[str | None, Option(help="Only these names or ids, with commas.")] = None,
    class_agnostic: Annotated[bool, Option("--class-agnostic", help="NMS across classes.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    model: ModelName = None,
    spec: SpecFile = None,
) -> None:
    """Find objects in pictures."""
    files = find_pictures(paths)
    copies = annotated_paths(files, out) if out else None
    options = DetectOptions(
        score_threshold=score_threshold,
        iou_threshold=iou_threshold,
        top_k=top_k,
        min_width=min_width,
        min_height=min_height,
        classes=classes,
        class_agnostic=class_agnostic,
    )
    failed = False
    with connect(DETECTOR, url, spec, model, api_key) as (client, name):

        def detect(index: int) -> Detections:
            found = client.detect(files[index], model=name, **options)
            if copies:
                save_annotated(files[index], found, copies[index])
            return found

        results = with_progress(
            each(detect, range(len(files)), _IN_FLIGHT), len(files), "Detecting"
        )
        for file, result in zip(files, results, strict=True):
            if isinstance(result, TritonpipeError):
                failed = True
                complain(f"{file}: {result}")
                if as_json:
                    print_json({"file": str(file), "error": str(result)})
            elif as_json:
                print_json({"file": str(file), **vars(result)})
            else:
                show_detections(str(file), result)
    raise Exit(int(failed))
