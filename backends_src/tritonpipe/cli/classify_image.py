from typing import Annotated

from typer import Exit, Option

from tritonpipe.cli.connection import connect
from tritonpipe.cli.flags import ApiKey, AsJson, ModelName, Pictures, SpecFile, Url
from tritonpipe.cli.results import report_pictures, show_image_labels
from tritonpipe.files.pictures import find_pictures
from tritonpipe.tasks.task import IMAGE_CLASSIFIER


def command(
    paths: Pictures,
    top_labels: Annotated[
        int | None, Option(min=1, help="How many of the best labels to give. By default 5.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    model: ModelName = None,
    spec: SpecFile = None,
) -> None:
    """Say what pictures show."""
    files = find_pictures(paths)
    with connect(IMAGE_CLASSIFIER, url, spec, model, api_key) as (client, name):
        results = client.classify_image_many(files, model=name, top_labels=top_labels)
        reported = report_pictures(files, results, "Classifying", as_json, show_image_labels)
        failed = sum(result is None for result in reported)
    raise Exit(int(failed > 0))
