import numpy as np
import pytest
import torch
import transformers
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import nn
from transformers import AutoConfig, AutoModelForTokenClassification

from tests.support import SST2
from tests.support.tiny_texts import WORDS, save_text_model
from tritonpipe.contract.settings import ClassifierSettings, Compute
from tritonpipe.errors import ConfigError, ModelError
from tritonpipe.models.sources import ModelSource
from tritonpipe.models.texts import describe_text_model
from tritonpipe.networks.calibration import calibration_ids
from tritonpipe.networks.cpu_features import has_fast_int8, has_native_bf16
from tritonpipe.networks.engines import onednn_int8
from tritonpipe.networks.engines.onednn_int8 import Int8Linear
from tritonpipe.networks.runtime import Traits, choose_runtime
from tritonpipe.networks.text_runner import TextRunner
from tritonpipe.text.readout import Question
from tritonpipe.text.rows import TokenRow

CPU, INT8, BERT = torch.device("cpu"), Compute(precision="int8"), Traits(quantisable=True)


@pytest.fixture
def cpu_with(monkeypatch):
    def pretend(*features, **environment):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features, True))
        for name in ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"):
            monkeypatch.setenv(name, environment.get(name, ""))

    return pretend


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize(("rows", "width"), [(1, 63), (5, 64), (200, 384)])
@torch.no_grad()
def test_an_outlying_channel_costs_the_others_no_accuracy(rows, width):
    torch.manual_seed(0)
    linear, sample, tokens = nn.Linear(width, 48), torch.randn(256, width), torch.randn(rows, width)
    linear.weight[:, 3] /= 100
    for each in (sample, tokens):
        each[:, 3] = 100 * each[:, 3] + 500
    assert relative_error(Int8Linear(linear, sample)(tokens), linear(tokens)) < 0.02


@torch.no_grad()
def test_the_largest_bytes_and_weights_do_not_overflow():
    linear, tokens = nn.Linear(64, 8), torch.ones(3, 64)
    linear.weight.fill_(1)
    tokens[:, 0] = -1
    assert relative_error(Int8Linear(linear, torch.eye(64))(tokens), linear(tokens)) < 0.01


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
def test_a_text_gets_the_same_answer_in_any_batch(tmp_path, kind):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = AutoConfig.for_model(kind, vocab_size=50, initializer_range=0.1, **sizes)
    model = AutoModelForTokenClassification.from_config(config).eval()
    model.save_pretrained(tmp_path / "model")
    settings = ClassifierSettings(model="model", task="token-classification", precision="int8")
    runner = TextRunner(describe_text_model(settings, tmp_path), settings, CPU)

    texts = [np.random.default_rng(n).integers(2, 50, n % 41 + 1) for n in range(0, 600, 11)]
    rows = [TokenRow(ids, np.ones_like(ids), wanted=np.ones_like(ids)) for ids in texts]
    questions = [Question(logits=True, best=1)] * len(rows)
    for row, together in zip(rows, runner.read(rows, questions), strict=True):
        (alone,) = runner.read([row], questions)
        assert together.logits == pytest.approx(alone.logits, abs=1e-5)
        exact = model(torch.from_numpy(row.ids)[None]).logits[0].detach()
        assert 1e-4 < relative_error(torch.from_numpy(alone.logits), exact) < 0.1


@pytest.mark.parametrize(("positions", "length"), [(512, 16), (8, 8)])
def test_calibration_texts_are_framed_as_real_ones(tmp_path, positions, length):
    save_text_model(tmp_path / "model", max_position_embeddings=positions)
    card = describe_text_model(ClassifierSettings(model="model"), tmp_path)
    ids = calibration_ids(card, len(WORDS))
    assert ids.shape == (16, length)
    frames = {(WORDS[row[0]], WORDS[row[-2]], WORDS[row[-1]]) for row in ids}
    assert frames == {("[CLS]", "[UNK]", "[SEP]")}  # It has no word for a full stop.
    assert len(ids.unique(dim=0)) == 16


@torch.no_grad()
def test_distilberts_outlying_special_tokens_are_calibrated(tmp_path):
    """Calibrated on random words alone, the error is 0.066."""
    subjects = ("The film", "Our train", "This soup", "Her second novel", "The council", "It")
    predicates = ("came late", "was made in 1998", "is not bad", "takes an hour", "may change")
    texts = [f"{subject} {predicate}." for subject in subjects for predicate in predicates]
    tokenizer = transformers.AutoTokenizer.from_pretrained(SST2)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(SST2)
    exact = model(**tokenizer(texts, padding=True, return_tensors="pt")).logits

    settings = ClassifierSettings(model=SST2, precision="int8")
    runner = TextRunner(describe_text_model(settings, tmp_path, weights=True), settings, CPU)
    rows = [TokenRow(np.array(ids), np.ones(len(ids), int)) for ids in tokenizer(texts).input_ids]
    assert relative_error(torch.tensor(np.array(runner.logits(rows))), exact) < 0.05


@pytest.mark.parametrize(
    ("device", "keys", "traits", "error", "message"),
    [
        ("cuda", {}, BERT, ConfigError, "int8 is for a CPU"),
        ("cpu", {"engine": "torch"}, BERT, ConfigError, "plain torch has no int8"),
        ("cpu", {}, Traits(), ModelError, "can't run in int8"),
        ("cpu", {}, Traits(("bf16",), fusable=True), ModelError, "can't run in int8"),
        ("cpu", {}, Traits(convertible=True), ModelError, "can't run in int8"),
        ("cpu", {}, Traits(file_format="pt2"), ModelError, "can't run in int8"),
    ],
)
def test_what_has_no_int8_is_refused(device, keys, traits, error, message):
    with pytest.raises(error, match=message):
        choose_runtime(torch.device(device), Compute(precision="int8", **keys), traits)


@pytest.mark.filterwarnings("ignore")
def test_an_onnx_file_runs_in_int8_only_if_it_is_quantised(tmp_path):
    plain, quantised = tmp_path / "plain.onnx", tmp_path / "quantised.onnx"
    conv, pixels = nn.Conv2d(3, 4, 1), torch.rand(1, 3, 8, 8)
    torch.onnx.export(conv, (pixels,), plain, dynamo=False)
    quantize_dynamic(plain, quantised, weight_type=QuantType.QUInt8)
    runtime = choose_runtime(CPU, INT8, Traits(file_format="onnx"))
    [found] = runtime.open(ModelSource("onnx", quantised))(pixels, channels_last=False).values()
    assert found.allclose(conv(pixels), atol=0.02)
    with pytest.raises(ModelError, match="in the precision of its export"):
        runtime.open(ModelSource("onnx", plain))


def test_kernels_that_overflow_are_not_used(monkeypatch, caplog):
    monkeypatch.setattr(onednn_int8, "_weight_steps", lambda weight: weight.amax(1) / 500)
    with pytest.raises(ModelError, match="can't run in int8"):
        choose_runtime(CPU, INT8, BERT)
    assert "int8 kernels have changed" in caplog.text


@pytest.mark.parametrize(("feature", "warns"), [("avx2", True), ("avx_vnni", False)])
def test_a_cpu_with_no_fast_int8_gets_a_warning(cpu_with, caplog, feature, warns):
    cpu_with(feature)
    assert str(choose_runtime(CPU, INT8, BERT)).startswith("int8 on cpu, oneDNN")
    assert ("no fast int8" in caplog.text) == warns


def test_auto_is_never_int8(cpu_with):
    cpu_with("avx512_vnni", "amx_int8")
    assert choose_runtime(CPU, Compute(), BERT).precision == "fp32"


@pytest.mark.parametrize("variable", ["ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"])
@pytest.mark.parametrize(
    ("limit", "bf16", "int8"),
    [
        ("", True, True),
        ("AVX512_CORE_BF16", True, True),
        ("AVX512_CORE_VNNI", False, True),
        ("AVX512_CORE", False, False),
        ("avx2", False, False),
    ],
)
def test_a_limit_on_onednn_hides_what_the_cpu_has(cpu_with, variable, limit, bf16, int8):
    cpu_with("avx512_bf16", "avx512_vnni", **{variable: limit})
    assert (has_native_bf16(), has_fast_int8()) == (bf16, int8)
