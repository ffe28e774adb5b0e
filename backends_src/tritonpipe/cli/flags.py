"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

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
Pictures = Annotated[
    list[Path] | None, Argument(help="Pictures, or folders of them.", readable=False)
]
TextColumn = Annotated[str | None, Option(help="The column of a table that holds the text.")]
PairColumn = Annotated[str | None, Option(help="The column that holds the second text of a pair.")]
FileColumn = Annotated[str | None, Option(help="The column of a table that holds the path.")]
Texts = Annotated[list[str] | None, Argument(help="With none, each line of stdin.")]
TextFile = Annotated[
    Path | None, Option(help="One text a line, or a .csv, .tsv or .jsonl table. - is stdin.")
]
PictureFile = Annotated[
    Path | None, Option(help="One path a line, or a .csv, .tsv or .jsonl table of paths.")
]
TableOut = Annotated[
    Path | None, Option(help="A .csv, .tsv or .jsonl file for each input row with its result.")
]
Truncate = Annotated[bool, Option(help="Cut a text that is too long, or refuse it.")]
LongText = Annotated[
    Literal["truncate", "window"] | None,
    Option(help="`window` reads all of a long text. By default as the spec says."),
]
TopLabels = Annotated[int | None, Option(min=1, help="How many of the best labels to give.")]
CandidateLabels = Annotated[
    list[str] | None,
    Option(
        "--candidate-labels",
        "--labels",
        help="For zero-shot: names with commas, or a JSON list. Or repeat it, with one name each.",
    ),
]
HypothesisTemplate = Annotated[
    str | None, Option(help='For zero-shot: a sentence such as "This is about {}."')
]
MultiLabel = Annotated[
    bool | None, Option(help="For zero-shot: score each label on its own, as several may be true.")
]


def labels_parameter(given: list[str] | None) -> str | list[str] | None:
    """`--candidate-labels` as a request parameter. Given once, it is a list itself."""
    return given[0] if given and len(given) == 1 else given or None
