from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from tritonpipe.cli import flags
from tritonpipe.cli.batch import Report, check_out, send_texts, text_batch
from tritonpipe.cli.connection import connect
from tritonpipe.cli.results import one_line, show_embedding
from tritonpipe.client.options import EmbedOptions
from tritonpipe.files.batches import BatchItem, Field
from tritonpipe.files.embeddings import SUFFIXES, embedding_writer
from tritonpipe.files.texts import TEXT
from tritonpipe.tasks.task import TEXT_EMBEDDER
from tritonpipe.tasks.text_embedding import TextEmbedding


def command(
    texts: flags.Texts = None,
    file: flags.TextFile = None,
    text_column: flags.TextColumn = None,
    out: Annotated[
        Path | None,
        Option(help="A .csv, .tsv or .jsonl table, or a .npy or .npz file for numpy."),
    ] = None,
    prompt_name: Annotated[
        str | None, Option(help="One of the model's prompts, such as `query`.")
    ] = None,
    dimensions: Annotated[
        int | None, Option(min=1, help="Keep only this many values of each vector.")
    ] = None,
    long_text: flags.LongText = None,
    truncate: flags.Truncate = True,
    as_json: flags.AsJson = False,
    url: flags.Url = None,
    api_key: flags.ApiKey = None,
    model: flags.ModelName = None,
    spec: flags.SpecFile = None,
) -> None:
    """Turn texts into vectors, for search or clustering."""
    batch = text_batch(texts, file, Field(TEXT, text_column))
    if out:
        check_out(out, batch, SUFFIXES)
    options = EmbedOptions(
        prompt_name=prompt_name, dimensions=dimensions, long_text=long_text, truncate=truncate
    )
    with connect(TEXT_EMBEDDER, url, spec, model, api_key) as (client, name):
        writer = embedding_writer(out, batch.header) if out else None
        outcomes = send_texts(client, TEXT_EMBEDDER, name, batch, options)
        raise Exit(Report(batch, writer, as_json, _show).follow(outcomes, "Embedding"))


def _show(item: BatchItem, result: TextEmbedding) -> None:
    show_embedding(one_line(item.texts[TEXT.role]), result)
