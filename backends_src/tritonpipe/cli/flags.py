"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tritonpipe.contract.access import API_KEY_VARIABLE

SpecFile = Annotated[
    Path | None,
    Option("--spec", help="The spec. By default ./pipelines.yaml, or else the built-in one."),
]
Url = Annotated[
    str | None,
    Option(
        help="http://HOST:PORT or grpc://HOST:PORT. By default the server on port 8000, "
        "or else a private one for this run."
    ),
]
ApiKey = Annotated[
    str | None, Option(envvar=API_KEY_VARIABLE, help="The key that guards the server's inference.")
]
ModelName = Annotated[
    str | None, Option("--model", help="The pipeline. Needed only if several would do.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, one line for each result.")]
Pictures = Annotated[list[Path], Argument(help="Pictures, or folders of them.", readable=False)]
TextColumn = Annotated[str | None, Option(help="The column of a table that holds the text.")]
