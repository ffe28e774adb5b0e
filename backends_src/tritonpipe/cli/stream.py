import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tritonpipe.cli.connection import connect
from tritonpipe.cli.flags import ApiKey, ModelName, SpecFile, Url
from tritonpipe.cli.terminal import drop_stdout
from tritonpipe.client.client import Client
from tritonpipe.stream.dialects import DIALECTS, DialectName
from tritonpipe.stream.reader import StreamReader
from tritonpipe.stream.session import Session
from tritonpipe.stream.tokens import TokenPipeline
from tritonpipe.tasks.task import ANSWERER, CLASSIFIER, RERANKER, TEXT_EMBEDDER

# A host has its own timeouts, and would rather hear of a lost server than wait for it.
_RETRY_SECONDS = 5
_OTHER_KINDS = (TEXT_EMBEDDER, RERANKER, ANSWERER)


def command(
    source: Annotated[
        Path | None, Argument(help="A file or a named pipe. By default stdin.", dir_okay=False)
    ] = None,
    dialect: Annotated[DialectName, Option(help="The protocol.")] = "ndjson",
    url: Url = None,
    api_key: ApiKey = None,
    model: ModelName = None,
    spec: SpecFile = None,
) -> None:
    """Answer token requests from another program, in order, on stdout."""
    file = source.open("rb") if source and source != Path("-") else sys.stdin
    intake = StreamReader(file.fileno())
    with (
        connect(CLASSIFIER, url, spec, model, api_key, _OTHER_KINDS) as (found, name),
        Client(found.url, api_key=api_key, retry_for=_RETRY_SECONDS) as client,
    ):
        try:
            failed = Session(TokenPipeline(client, name), DIALECTS[dialect], intake).run(sys.stdout)
        except BrokenPipeError:  # The host has heard enough.
            drop_stdout()
            failed = 0
    raise Exit(int(failed > 0))
