import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from tritonpipe.cli import flags
from tritonpipe.cli.batch import Report, check_out, send_texts, text_batch
from tritonpipe.cli.connection import connect
from tritonpipe.cli.results import show_answers
from tritonpipe.client.options import AnswerOptions
from tritonpipe.errors import blame
from tritonpipe.files.batches import BatchItem, Field
from tritonpipe.files.result_columns import ANSWER_COLUMNS
from tritonpipe.files.table_writers import table_writer
from tritonpipe.files.texts import CONTEXT, QUESTION, STDIN
from tritonpipe.tasks.question_answering import Answers
from tritonpipe.tasks.task import ANSWERER
from tritonpipe.textfile import decode_text, read_text


def command(
    questions: Annotated[
        list[str] | None, Argument(help="With none, those of --file or stdin.")
    ] = None,
    context: Annotated[str | None, Option(help="The text that holds the answers.")] = None,
    context_file: Annotated[Path | None, Option(help="A file with that text. - is stdin.")] = None,
    file: Annotated[
        Path | None,
        Option(help="A table of questions and contexts; or the contexts, or the questions, alone."),
    ] = None,
    question_column: Annotated[
        str | None, Option(help="The column that holds the question.")
    ] = None,
    context_column: Annotated[
        str | None,
        Option("--context-column", "--pair-column", help="The column that holds the context."),
    ] = None,
    text_column: Annotated[
        str | None, Option(help="The questions' column, or if they are given, the contexts'.")
    ] = None,
    out: flags.TableOut = None,
    top_answers: Annotated[
        int | None, Option(min=1, help="How many of the best answers to give.")
    ] = None,
    long_text: flags.LongText = None,
    truncate: flags.Truncate = True,
    as_json: flags.AsJson = False,
    url: flags.Url = None,
    api_key: flags.ApiKey = None,
    model: flags.ModelName = None,
    spec: flags.SpecFile = None,
) -> None:
    """Find the answer to a question in a text."""
    if context_file:
        if context is not None:
            raise BadParameter("give --context or --context-file, not both")
        if context_file == STDIN and not questions and file in (None, STDIN):
            raise BadParameter("stdin can't hold both the questions and the context")
        context = _read_context(context_file)
    question = None
    if context is None and questions:
        if not file or len(questions) > 1:
            raise BadParameter("give --context or --context-file, or one question and --file")
        question, questions = questions[0], None
    elif context is None and not (file or question_column or context_column or text_column):
        raise BadParameter("give a question and --context, or a --file that has both")
    if question is not None or question_column:
        context_column = context_column or text_column
    else:
        question_column = text_column
    fields = Field(QUESTION, question_column, question), Field(CONTEXT, context_column, context)
    batch = text_batch(questions, file, *fields)
    if out:
        check_out(out, batch, also_read=context_file)
    options = AnswerOptions(top_answers=top_answers, long_text=long_text, truncate=truncate)
    with connect(ANSWERER, url, spec, model, api_key) as (client, name):
        writer = table_writer(out, batch.header, ANSWER_COLUMNS, top_answers or 1) if out else None
        outcomes = send_texts(client, ANSWERER, name, batch, options)
        raise Exit(Report(batch, writer, as_json, _show).follow(outcomes, "Answering"))


def _read_context(path: Path) -> str:
    if path != STDIN:
        return read_text(path)
    with blame("stdin"):
        return decode_text(sys.stdin.buffer.read())


def _show(item: BatchItem, result: Answers) -> None:
    show_answers(item.texts[QUESTION.role], result)
