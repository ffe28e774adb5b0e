from typing import Annotated

from typer import Context, Exit, Option

from tritonpipe.cli import flags
from tritonpipe.cli.batch import TEXTS_IN_REQUEST, Report, check_out, send_texts, text_batch
from tritonpipe.cli.connection import connect
from tritonpipe.cli.results import show_text_result
from tritonpipe.client.client import served_task
from tritonpipe.client.options import ClassifyOptions
from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import TextResult
from tritonpipe.files.batches import BatchItem, Field
from tritonpipe.files.table_writers import table_writer
from tritonpipe.files.texts import PAIR, TEXT
from tritonpipe.tasks.task import CLASSIFIER

_ZERO_SHOT_TEXTS_IN_REQUEST = 4


def command(
    context: Context,
    texts: flags.Texts = None,
    file: flags.TextFile = None,
    text_column: flags.TextColumn = None,
    pair: Annotated[str, Option(help="A second text to go with each, for a model of pairs.")] = "",
    pair_column: flags.PairColumn = None,
    out: flags.TableOut = None,
    top_labels: flags.TopLabels = None,
    candidate_labels: flags.CandidateLabels = None,
    hypothesis_template: flags.HypothesisTemplate = None,
    multi_label: flags.MultiLabel = None,
    long_text: flags.LongText = None,
    truncate: flags.Truncate = True,
    as_json: flags.AsJson = False,
    url: flags.Url = None,
    api_key: flags.ApiKey = None,
    model: flags.ModelName = None,
    spec: flags.SpecFile = None,
) -> None:
    """Find the labels or the entities of texts, or the words for their masks."""
    zero_shot = ClassifyOptions(
        candidate_labels=flags.labels_parameter(candidate_labels),
        hypothesis_template=hypothesis_template,
        multi_label=multi_label,
    )
    # A pipeline of another task would ignore these, and answer with its own labels.
    needs = [name for name, value in zero_shot.items() if value is not None]
    if context.info_name == "zero-shot":
        needs = needs or ["candidate_labels"]
    fields = [Field(TEXT, text_column)]
    if pair or pair_column or not needs:
        fields.append(Field(PAIR, pair_column, default=None if pair_column and not pair else pair))
    batch = text_batch(texts, file, *fields)
    if out:
        check_out(out, batch)
    options = {"top_labels": top_labels, "long_text": long_text, "truncate": truncate, **zero_shot}
    top = top_labels or (None if multi_label else 1)

    def show(item: BatchItem, result: TextResult) -> None:
        show_text_result(item.texts[TEXT.role], result, top)

    with connect(CLASSIFIER, url, spec, model, api_key, parameters=needs) as (client, name):
        task = served_task(client, name)
        columns = ["label", "score"] if task and t.LABEL in task.outputs else []
        writer = table_writer(out, batch.header, columns, top) if out else None
        has_windows = getattr(task, "merges_windows", True)
        report = Report(batch, writer, as_json, show, has_windows=has_windows)
        # Zero-shot runs its network once for each label of each text.
        by_label = task is not None and "candidate_labels" in task.options.model_fields
        size = _ZERO_SHOT_TEXTS_IN_REQUEST if by_label else TEXTS_IN_REQUEST
        outcomes = send_texts(client, CLASSIFIER, name, batch, options, size)
        raise Exit(report.follow(outcomes, "Classifying"))
