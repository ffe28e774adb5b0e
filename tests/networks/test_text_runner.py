import numpy as np
import pytest
import torch
from transformers import (
    AutoConfig,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
)

from tests.support.recorder import graphs_on_the_cpu
from tritonpipe.contract.settings import ClassifierSettings
from tritonpipe.models.texts import describe_text_model
from tritonpipe.networks.bert import Bert
from tritonpipe.networks.text_runner import TextRunner
from tritonpipe.text.readout import Question
from tritonpipe.text.rows import token_rows

SMALL = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}


@pytest.fixture
def load(monkeypatch):
    def load(card, settings, graphs):
        if graphs:
            graphs_on_the_cpu(monkeypatch)
        return TextRunner(card, settings, torch.device("cpu"))

    return load


def requests():
    """Texts of many lengths: plain, with masked ends and holes, and with every optional input."""
    rng = np.random.default_rng(0)
    for length in (1, 3, 9, 17, 30, 31):
        plain = {
            "token_ids": rng.integers(2, 50, (1, length)),
            "attention_mask": np.ones((1, length), int),
        }
        mask = rng.integers(0, 2, (1, length))
        mask[0, length // 2] = 1
        yield plain
        yield plain | {"attention_mask": mask, "token_type_ids": rng.integers(0, 2, (1, length))}
        yield plain | {"position_ids": rng.integers(0, 40, (1, length))}


@pytest.mark.parametrize(
    ("kind", "graphs", "precision", "tolerance"),
    [
        *((kind, False, "fp32", 1e-4) for kind in ("bert", "distilbert", "roberta", "electra")),
        ("bert", True, "fp32", 1e-4),
        ("roberta", True, "fp32", 1e-4),
        ("electra", True, "fp32", 1e-4),
        ("distilbert", False, "bf16", 0.1),
        ("electra", False, "bf16", 0.1),
        *((kind, False, "int8", 0.02) for kind in ("bert", "distilbert", "roberta")),
    ],
)
def test_logits_in_a_mixed_batch_are_those_of_transformers_alone(
    tmp_path, load, kind, graphs, precision, tolerance
):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, num_labels=3, initializer_range=0.1, **SMALL)
    model = AutoModelForSequenceClassification.from_config(config).eval()
    model.save_pretrained(tmp_path / "model")
    settings = ClassifierSettings(model="model", precision=precision)
    card = describe_text_model(settings, tmp_path)
    runner = load(card, settings, graphs)

    rows = [row for inputs in requests() for row in token_rows(inputs, runner.limits)]
    for inputs, logits in zip(requests(), runner.logits(rows), strict=True):
        assert logits == pytest.approx(expected(model, inputs), abs=tolerance)


@pytest.mark.parametrize("key", ["is_decoder", "is_causal"])
def test_a_bert_that_looks_only_back_runs_in_transformers(key):
    assert Bert.can_run(AutoConfig.for_model("bert"))
    assert not Bert.can_run(AutoConfig.for_model("bert", **{key: True}))


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "electra"])
@pytest.mark.parametrize(
    ("task", "auto", "graphs"),
    [
        ("fill-mask", AutoModelForMaskedLM, False),
        ("token-classification", AutoModelForTokenClassification, True),
    ],
)
def test_every_position_is_predicted_as_transformers_does(tmp_path, load, kind, task, auto, graphs):
    torch.manual_seed(0)
    model = auto.from_config(AutoConfig.for_model(kind, initializer_range=0.1, **SMALL)).eval()
    model.save_pretrained(tmp_path / "model")
    settings = ClassifierSettings(model="model", task=task)
    card = describe_text_model(settings, tmp_path)
    runner = load(card, settings, graphs)

    rows = [row for each in requests() for row in token_rows(each, runner.limits, per_token=True)]
    found = runner.read(rows, [Question(logits=True, best=2)] * len(rows))
    for inputs, readout in zip(requests(), found, strict=True):
        logits = expected(model, inputs)
        assert readout.logits == pytest.approx(logits, abs=1e-4)
        assert readout.best_ids[:, 0].tolist() == logits.argmax(1).tolist()


@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.parametrize("kind", ["convbert", "fnet"])
def test_a_model_whose_answers_change_with_padding_gets_none(tmp_path, load, kind, graphs):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, initializer_range=0.1, **SMALL)
    model = AutoModelForSequenceClassification.from_config(config).eval()
    model.save_pretrained(tmp_path / "model")
    settings = ClassifierSettings(model="model")
    card = describe_text_model(settings, tmp_path)
    runner = load(card, settings, graphs)

    plain = list(requests())[::3]
    rows = [row for inputs in plain for row in token_rows(inputs, runner.limits)]
    for inputs, logits in zip(plain, runner.logits(rows), strict=True):
        assert logits == pytest.approx(expected(model, inputs), abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("xlnet", {"d_model": 32, "n_layer": 1, "n_head": 4, "d_inner": 8}),
        ("funnel", {"d_model": 32, "block_sizes": [2], "n_head": 4, "d_inner": 8}),
    ],
)
def test_token_types_reach_a_model_that_has_no_table_of_them(tmp_path, load, kind, sizes):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, vocab_size=50, initializer_range=0.3, **sizes)
    model = AutoModelForSequenceClassification.from_config(config).eval()
    model.save_pretrained(tmp_path / "model")
    settings = ClassifierSettings(model="model")
    runner = load(describe_text_model(settings, tmp_path), settings, graphs=False)

    plain = {"token_ids": np.arange(10, 16)[None], "attention_mask": np.ones((1, 6), int)}
    pair = plain | {"token_type_ids": np.array([[0, 0, 1, 1, 1, 2]])}
    assert expected(model, pair) != pytest.approx(expected(model, plain), abs=1e-4)
    [logits] = runner.logits(token_rows(pair, runner.limits))
    assert logits == pytest.approx(expected(model, pair), abs=1e-5)


def expected(model, inputs):
    inputs = {k.replace("token_ids", "input_ids"): torch.tensor(v) for k, v in inputs.items()}
    if model.config.model_type == "distilbert":
        inputs.pop("token_type_ids", None)
    return model(**inputs).logits[0].detach().numpy()
