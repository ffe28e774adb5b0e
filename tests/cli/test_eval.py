from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml
from typer import BadParameter

from tritonpipe.cli import eval as eval_command
from tritonpipe.cli import eval_data
from tritonpipe.errors import ModelError
from tritonpipe.evaluation.similarity import SimilarityScores
from tritonpipe.repository.spec_file import load_spec
from tritonpipe.tasks.rerank import Relevance


def evaluate(folder, monkeypatch, score, refused=None, **flags):
    """`score` gets the precision in the place of a client."""

    @contextmanager
    def connect(*where, precision):
        if precision == refused:
            raise ModelError(f"it can't run in {precision}")
        yield precision, "it"

    monkeypatch.setattr(eval_command, "connect", connect)
    data = eval_data.LabelledData([None], score, "texts")
    monkeypatch.setattr(eval_data, "text_file", lambda *given: data)
    (file := folder / "dev.csv").touch()
    eval_command.command(file=file, **flags)


def test_each_precision_gets_a_server_and_a_row(tmp_path, monkeypatch, capsys):
    def score(precision, model, tally):
        tally.seconds, spearman = {"fp32": (3, 0.8), "int8": (2, 0.775)}[precision]
        return SimilarityScores(total=9, spearman=spearman)

    evaluate(tmp_path, monkeypatch, score, precision=["FP32, int8", "fp32"])
    assert [line.split() for line in capsys.readouterr().out.splitlines()[-3:]] == [
        ["precision", "Spearman", "change", "seconds", "speed"],
        ["fp32", "80.00", "+0.00", "3.0", "1.00x"],
        ["int8", "77.50", "-2.50", "2.0", "1.50x"],
    ]


def test_a_model_that_refuses_int8_does_so_before_any_run(tmp_path, monkeypatch):
    def score(precision, model, tally):
        pytest.fail(f"it ran in {precision}")

    with pytest.raises(ModelError, match="in int8"):
        evaluate(tmp_path, monkeypatch, score, refused="int8", precision=["fp32,int8"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"precision": ["fp32,int4"]}, 'unknown precision "int4"'),
        ({"precision": ["half"]}, "there are: auto, fp32, fp16, bf16, int8"),
        ({"precision": ["int8"], "url": "localhost"}, "give --spec and not --url"),
        ({"precision": ["fp32,int8"], "file": Path("-")}, "read once for each precision"),
    ],
)
def test_what_cannot_be_compared_is_refused(given, message):
    with pytest.raises(BadParameter, match=message):
        eval_command.command(**given)


def test_a_precision_reaches_the_members_of_a_combined_pipeline_and_no_other(tmp_path):
    pipelines = {name: {"task": "text-classification", "model": f"org/{name}"} for name in "abc"}
    pipelines["both"] = {"combine": ["a", "b"]}
    (tmp_path / "pipelines.yaml").write_text(yaml.safe_dump({"pipelines": pipelines}))
    changed = load_spec(tmp_path / "pipelines.yaml").with_precision("both", "int8").pipelines
    assert [changed[name].precision for name in "abc"] == ["int8", "int8", "auto"]


def test_it_says_how_many_texts_were_cut(tmp_path, monkeypatch, capsys):
    def score(client, model, tally):
        list(tally.track([Relevance(0.5, cut) for cut in (True, False, True)], "abc"))
        return SimilarityScores(total=3, spearman=1)

    evaluate(tmp_path, monkeypatch, score)
    assert "2 of the 3 texts were too long, and truncated; `long_text" in capsys.readouterr().err
