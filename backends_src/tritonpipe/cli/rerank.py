from bisect import insort
from collections import defaultdict
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from tritonpipe.cli import flags
from tritonpipe.cli.batch import Report, check_out, send_texts, text_batch
from tritonpipe.cli.connection import connect
from tritonpipe.cli.results import show_ranking
from tritonpipe.cli.terminal import print_json
from tritonpipe.client.options import LengthOptions
from tritonpipe.contract.results import json_values
from tritonpipe.files.batches import BatchItem, Field
from tritonpipe.files.table_writers import table_writer
from tritonpipe.files.texts import DOCUMENT, QUERY
from tritonpipe.tasks.rerank import Relevance
from tritonpipe.tasks.task import RERANKER


def command(
    query: Annotated[
        str | None, Argument(help="With none, each row of --file has its own.")
    ] = None,
    documents: flags.Texts = None,
    file: Annotated[
        Path | None, Option(help="One document a line, or a .csv, .tsv or .jsonl table.")
    ] = None,
    query_column: Annotated[str | None, Option(help="The column that holds the query.")] = None,
    document_column: Annotated[
        str | None,
        Option("--document-column", "--pair-column", help="The column that holds the document."),
    ] = None,
    text_column: Annotated[
        str | None, Option(help="The documents' column, or if that is named, the queries'.")
    ] = None,
    out: flags.TableOut = None,
    top_n: Annotated[
        int | None, Option(min=1, help="Print only this many documents for a query.")
    ] = None,
    long_text: flags.LongText = None,
    truncate: flags.Truncate = True,
    as_json: flags.AsJson = False,
    url: flags.Url = None,
    api_key: flags.ApiKey = None,
    model: flags.ModelName = None,
    spec: flags.SpecFile = None,
) -> None:
    """Score documents by their relevance to a query, and print the best first."""
    if query is None and not (file or query_column or document_column or text_column):
        raise BadParameter("give a query and documents, or a --file that has both")
    if top_n and out and not as_json:
        raise BadParameter("--out keeps every row, in its order", param_hint="--top-n")
    if document_column:
        query_column = query_column or text_column
    fields = Field(QUERY, query_column, query), Field(DOCUMENT, document_column or text_column)
    batch = text_batch(documents, file, *fields)
    if out:
        check_out(out, batch)
    rankings: dict[str, list[tuple[BatchItem, Relevance]]] = defaultdict(list)

    def rank(item: BatchItem, result: Relevance) -> None:
        ranking = rankings[item.texts[QUERY.role]]
        insort(ranking, (item, result), key=lambda entry: -entry[1].score)
        if top_n:
            del ranking[top_n:]

    options = LengthOptions(long_text=long_text, truncate=truncate)
    with connect(RERANKER, url, spec, model, api_key) as (client, name):
        writer = table_writer(out, batch.header, ["score"]) if out else None
        outcomes = send_texts(client, RERANKER, name, batch, options)
        status = Report(batch, writer, as_json, rank, rank).follow(outcomes, "Reranking")
    for asked, ranking in rankings.items():
        if as_json:
            for item, result in ranking:
                print_json({"index": item.index, **item.texts, **json_values(result)})
        else:
            show_ranking(asked, [(item.texts[DOCUMENT.role], result) for item, result in ranking])
    raise Exit(status)
