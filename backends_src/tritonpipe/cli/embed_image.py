from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from tritonpipe.cli import flags
from tritonpipe.cli.batch import Report, by_path, check_out, picture_batch, send_pictures
from tritonpipe.cli.connection import connect
from tritonpipe.cli.results import show_embedding
from tritonpipe.files.embeddings import SUFFIXES, embedding_writer
from tritonpipe.tasks.task import IMAGE_EMBEDDER


def command(
    paths: flags.Pictures = None,
    file: flags.PictureFile = None,
    file_column: flags.FileColumn = None,
    out: Annotated[
        Path | None,
        Option(
            help="A .npz file for the arrays `files` and `embeddings`, a .npy file for the "
            "matrix alone, or a .csv, .tsv or .jsonl table."
        ),
    ] = None,
    as_json: flags.AsJson = False,
    url: flags.Url = None,
    api_key: flags.ApiKey = None,
    model: flags.ModelName = None,
    spec: flags.SpecFile = None,
) -> None:
    """Turn pictures into vectors, for search or clustering."""
    batch = picture_batch(paths, file, file_column)
    if out:
        check_out(out, batch, SUFFIXES)
    with connect(IMAGE_EMBEDDER, url, spec, model, api_key) as (client, name):
        writer = embedding_writer(out, batch.header) if out else None
        outcomes = send_pictures(batch, partial(client.embed_image, model=name))
        # The printed paths are all that tells which row of a .npy is which picture.
        shows_all = writer is not None and writer.path.suffix.lower() in SUFFIXES
        report = Report(batch, writer, as_json, by_path(show_embedding), always_show=shows_all)
        raise Exit(report.follow(outcomes, "Embedding"))
