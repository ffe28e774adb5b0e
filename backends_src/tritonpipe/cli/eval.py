from pathlib import Path
from typing import Annotated, get_args

from typer import BadParameter, Exit, Option

from tritonpipe.cli import eval_data
from tritonpipe.cli.connection import connect
from tritonpipe.cli.eval_reports import compare, report
from tritonpipe.cli.flags import (
    ApiKey,
    AsJson,
    CandidateLabels,
    HypothesisTemplate,
    ModelName,
    SpecFile,
    TextColumn,
    Url,
    labels_parameter,
)
from tritonpipe.cli.terminal import complain, out, print_json, say
from tritonpipe.client.options import ClassifyOptions
from tritonpipe.contract.settings import Precision
from tritonpipe.contract.values import unknown
from tritonpipe.files.texts import STDIN, Columns


def command(
    annotations: Annotated[Path | None, Option(help="COCO annotations, for a detector.")] = None,
    images: Annotated[
        Path | None,
        Option(
            help="The folder of their pictures. Alone, pictures for an image classifier or "
            "embedder: a sub-folder for each class, or files named by their class."
        ),
    ] = None,
    file: Annotated[
        Path | None,
        Option(
            help="A table in CSV, TSV or JSON Lines: texts with labels for a classifier, pairs "
            "with ratings for an embedder, or queries, documents and labels for a reranker. "
            "Or SQuAD's JSON, for question answering."
        ),
    ] = None,
    text_column: TextColumn = None,
    pair_column: Annotated[str | None, Option(help="The column of a pair's second text.")] = None,
    label_column: Annotated[str | None, Option(help="The column that holds the label.")] = None,
    candidate_labels: CandidateLabels = None,
    hypothesis_template: HypothesisTemplate = None,
    precision: Annotated[
        list[str] | None,
        Option(help="Precisions to compare, such as fp32,int8. Each gets a private server."),
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    model: ModelName = None,
    spec: SpecFile = None,
) -> None:
    """Measure a pipeline on labelled data, with the usual figure for its task."""
    precisions = _precisions(precision or [])
    if precisions and url:
        raise BadParameter("--precision starts servers of its own, so give --spec and not --url")
    if annotations and images and not file:
        data = eval_data.coco_pictures(annotations, images)
    elif file and not (annotations or images):
        zero_shot = ClassifyOptions(
            candidate_labels=labels_parameter(candidate_labels),
            hypothesis_template=hypothesis_template,
        )
        data = eval_data.text_file(file, Columns(text_column, label_column, pair_column), zero_shot)
        if len(precisions) > 1 and (file == STDIN or not file.is_file()):
            raise BadParameter("--file is read once for each precision, so it must be a file")
    elif images and not file:
        data = eval_data.class_folder(images)
    else:
        raise BadParameter("give --annotations and --images, or --images alone, or --file")

    usual, *others = data.kinds
    if "int8" in precisions[1:]:
        say("First, a check that the model runs in int8.")
        with connect(usual, url, spec, model, api_key, others, precision="int8"):
            pass
    runs, failed = [], False
    for each in precisions or [""]:
        tally = eval_data.Tally(len(data.missing), list(data.missing))
        with connect(usual, url, spec, model, api_key, others, precision=each) as (client, name):
            scores = data.score(client, name, tally)
        if as_json:
            run = {"precision": each, "seconds": round(tally.seconds, 3)} if each else {}
            print_json({"model": name, **run, **vars(scores), "failed": len(tally.failed)})
        else:
            if each:
                out.print(f"In {each}:")
            report(scores, name)
        if tally.truncated:
            which = f"{tally.truncated} of the {tally.listed} texts"
            say(f"{which} were too long, and truncated; `long_text: window` reads all of a text.")
        if tally.failed:
            scored, failed = tally.listed - len(tally.failed), True
            complain(f"these figures are for only {scored} of the {tally.listed} {data.noun}")
        runs.append((scores, tally.seconds))
    if len(runs) > 1 and not as_json:
        compare(dict(zip(precisions, runs, strict=True)))
    if failed:
        raise Exit(1)


def _precisions(given: list[str]) -> list[str]:
    """The flag may repeat, or hold a list with commas."""
    names = [name.strip().lower() for flag in given for name in flag.split(",")]
    for name in names:
        if name not in get_args(Precision):
            problem = unknown("precision", name, get_args(Precision))
            choices = ", ".join(get_args(Precision))
            raise BadParameter(f"{problem} (there are: {choices})", param_hint="--precision")
    return list(dict.fromkeys(names))
