from functools import partial
from typing import Annotated

from typer import Exit, Option

from tritonpipe.cli import flags
from tritonpipe.cli.batch import Report, by_path, check_out, picture_batch, send_pictures
from tritonpipe.cli.connection import connect
from tritonpipe.cli.results import show_image_labels
from tritonpipe.files.table_writers import table_writer
from tritonpipe.tasks.task import IMAGE_CLASSIFIER


def command(
    paths: flags.Pictures = None,
    file: flags.PictureFile = None,
    file_column: flags.FileColumn = None,
    out: flags.TableOut = None,
    top_labels: Annotated[
        int | None,
        Option(min=1, help="How many of the best labels to give. By default 5, and in a CSV 1."),
    ] = None,
    as_json: flags.AsJson = False,
    url: flags.Url = None,
    api_key: flags.ApiKey = None,
    model: flags.ModelName = None,
    spec: flags.SpecFile = None,
) -> None:
    """Say what pictures show."""
    batch = picture_batch(paths, file, file_column)
    if out:
        check_out(out, batch)
    with connect(IMAGE_CLASSIFIER, url, spec, model, api_key) as (client, name):
        columns = ["label", "score", "class_id"]
        writer = table_writer(out, batch.header, columns, top_labels or 1) if out else None
        classify = partial(client.classify_image, model=name, top_labels=top_labels)
        report = Report(batch, writer, as_json, by_path(show_image_labels))
        raise Exit(report.follow(send_pictures(batch, classify), "Classifying"))
