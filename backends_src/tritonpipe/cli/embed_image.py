from pathlib import Path
from typing import Annotated

from typer import BadParameter, Exit, Option

from tritonpipe.cli.connection import connect
from tritonpipe.cli.flags import ApiKey, AsJson, ModelName, Pictures, SpecFile, Url
from tritonpipe.cli.results import report_pictures, show_embedding
from tritonpipe.cli.terminal import say
from tritonpipe.files.embeddings import SUFFIXES, save_embeddings
from tritonpipe.files.pictures import find_pictures
from tritonpipe.tasks.task import IMAGE_EMBEDDER


def command(
    paths: Pictures,
    out: Annotated[
        Path | None,
        Option(
            help="A .npz file for the arrays `files` and `embeddings`, or a .npy file for the "
            "matrix alone.",
            dir_okay=False,
            writable=True,
        ),
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    model: ModelName = None,
    spec: SpecFile = None,
) -> None:
    """Turn pictures into vectors, for search or clustering."""
    if out and out.suffix.lower() not in SUFFIXES:
        raise BadParameter(f"expected a {' or '.join(SUFFIXES)} file", param_hint="--out")
    files = find_pictures(paths)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)  # So that a bad path fails before the work.
    with connect(IMAGE_EMBEDDER, url, spec, model, api_key) as (client, name):
        results = client.embed_image_many(files, model=name)
        reported = report_pictures(files, results, "Embedding", as_json, show_embedding)
        vectors = [None if result is None else result.embedding for result in reported]
    failed = sum(vector is None for vector in vectors)
    if out and failed < len(files):
        save_embeddings(out, files, vectors)
        say(f"Saved {len(files) - failed} of {len(files)} embeddings in {out}")
    raise Exit(int(failed > 0))
