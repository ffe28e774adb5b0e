import sys
from collections.abc import Iterable, Sized
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from tritonpipe.cli.connection import connect
from tritonpipe.cli.flags import ApiKey, AsJson, ModelName, SpecFile, TextColumn, Url
from tritonpipe.cli.results import json_fields, show_text_result
from tritonpipe.cli.terminal import complain, print_json, with_progress
from tritonpipe.client.client import outcome
from tritonpipe.client.options import ClassifyOptions
from tritonpipe.client.ordering import in_order
from tritonpipe.contract.results import TextResult
from tritonpipe.errors import TritonpipeError
from tritonpipe.files.texts import STDIN, Columns, Example, open_lines, read_texts
from tritonpipe.tasks.task import CLASSIFIER

_IN_FLIGHT = 32


def command(
    texts: Annotated[list[str] | None, Argument(help="With none, each line of stdin.")] = None,
    file: Annotated[
        Path | None, Option(help="One text a line, or a .csv, .tsv or .jsonl table.")
    ] = None,
    text_column: TextColumn = None,
    pair: Annotated[str, Option(help="A second text to go with each, for a model of pairs.")] = "",
    top_labels: Annotated[
        int | None, Option(min=1, help="How many of the best answers to give.")
    ] = None,
    truncate: Annotated[bool, Option(help="Cut a text that is too long, or refuse it.")] = True,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    model: ModelName = None,
    spec: SpecFile = None,
) -> None:
    """Run texts through a pipeline of any text task."""
    examples = _examples(texts or [], file, Columns(text_column))
    options = ClassifyOptions(top_labels=top_labels, truncate=truncate)
    failed = False
    with connect(CLASSIFIER, url, spec, model, api_key) as (client, name):

        def classify(example: Example) -> tuple[Example, TextResult | TritonpipeError]:
            both = (example.text, example.pair or pair)
            return example, outcome(lambda: client.classify(both, model=name, **options))

        total = len(examples) if isinstance(examples, Sized) else None
        results = in_order(classify, examples, _IN_FLIGHT)
        for example, result in with_progress(results, total, "Classifying"):
            if isinstance(result, TritonpipeError):
                failed = True
                complain(f"{'text' if texts else 'line'} {example.line}: {result}")
                if as_json:
                    print_json({"text": example.text, "error": str(result)})
            elif as_json:
                print_json({"text": example.text, **json_fields(result)})
            else:
                show_text_result(example.text, result, top_labels)
    raise Exit(int(failed))


def _examples(texts: list[str], file: Path | None, columns: Columns) -> Iterable[Example]:
    if texts and file:
        raise BadParameter("give texts or --file, not both")
    if file and file != Path("-"):
        return read_texts(file, columns)
    if texts and texts != ["-"]:
        return [Example(number, text) for number, text in enumerate(texts, 1)]
    if sys.stdin.isatty() and not (texts or file):
        raise BadParameter("give texts, --file, or lines on stdin")
    return (Example(row.line, str(row.values["text"])) for row in open_lines(STDIN).rows)
