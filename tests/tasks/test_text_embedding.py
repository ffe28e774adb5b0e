"""An embedding pipeline's stages, in process, beside sentence-transformers on the same folder."""

import json
import shutil

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from tests.support.fake_cuda import CUDA, fake_cuda
from tests.support.in_process import TextPipeline
from tests.support.recorder import graphs_on_the_cpu
from tests.support.tiny_texts import WORDS
from tests.support.tiny_vectors import WIDTH, edit_json, save_embedding_model, write_json
from tritonpipe.errors import InvalidInput, ModelError
from tritonpipe.models.sentence_transformers import describe_embedder
from tritonpipe.networks.loaders import hub_text
from tritonpipe.tasks.text_embedding import EmbedderSettings
from tritonpipe.testing import load_stage

TEXTS = ["good", "bad film", "", " GOOD  film, bad film\n", "film good bad " * 20]
MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]


def embed(folder, keys=(), texts=TEXTS, **parameters):
    pipeline = TextPipeline(folder.parent, "text-embedding", folder.name, **dict(keys))
    return pipeline.tensors(*texts, **parameters)["EMBEDDING"]


def encode(folder, texts=TEXTS, **options):
    return SentenceTransformer(str(folder), device="cpu").encode(texts, **options)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-5)


def save_encoder(folder, kind="bert", auto_class=transformers.AutoModel):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(WORDS), initializer_range=0.3, intermediate_size=16, **sizes
    )
    auto_class.from_config(config).save_pretrained(folder)
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    options = {"model_max_length": 40, "model_input_names": ["input_ids", "attention_mask"]}
    tokenizer = transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False, **options)
    tokenizer.save_pretrained(folder)
    return folder


def save_by_the_library(folder, *layers, safe=True, **options):
    """In the current layout."""
    network = modules.Transformer(str(save_encoder(folder / "encoder")), max_seq_length=24)
    model = SentenceTransformer(modules=[network, *layers], device="cpu", **options)
    model.save(str(folder / "model"), create_model_card=False, safe_serialization=safe)
    return folder / "model"


@pytest.fixture
def model(tmp_path):
    return save_embedding_model(tmp_path / "model", dense=6)


@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_pooling_is_that_of_the_library(tmp_path, include_prompt):
    pooling = modules.Pooling(16, MODES[::-1], include_prompt)
    folder = save_by_the_library(tmp_path, pooling, prompts={"query": "good film "})
    assert_same(embed(folder), encode(folder))
    assert_same(embed(folder, prompt_name="query"), encode(folder, prompt_name="query"))


def test_a_prompt_that_is_not_pooled_is_measured_alone(tmp_path):
    """This tokenizer has no special tokens, and joins the prompt's last space to the next word."""
    pooling = modules.Pooling(16, "mean", include_prompt=False)
    folder = save_by_the_library(tmp_path, pooling, prompts={"query": "good "})
    words = {word: n for n, word in enumerate(["[PAD]", "▁", "▁good", "▁bad", "▁film"])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "[PAD]"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer = transformers.TokenizersBackend(tokenizer_object=backend, pad_token="[PAD]")
    tokenizer.save_pretrained(folder)
    options = {"texts": ["bad film good", "film bad"], "prompt_name": "query"}
    assert_same(embed(folder, **options), encode(folder, **options))


@pytest.mark.parametrize("safe", [True, False])
def test_layers_follow_the_pooling_in_order(tmp_path, safe):
    layers = [
        modules.Pooling(16),
        modules.Dense(16, 12, use_residual=True),
        modules.Normalize(),
        modules.Dropout(),
        modules.Dense(12, 12, activation_function=torch.nn.PReLU(), use_residual=True),
        modules.LayerNorm(12),
        modules.Dense(12, 5, bias=False, activation_function=None),
    ]
    folder = save_by_the_library(tmp_path, *layers, safe=safe)
    assert_same(embed(folder), encode(folder))


def test_the_older_layout_with_its_flags_and_a_subfolder(tmp_path):
    folder = save_embedding_model(tmp_path / "model", default_prompt_name="query", truncate_dim=20)
    flags = ("cls_token", "mean_tokens", "max_tokens", "lasttoken")
    edit_json(folder / "1_Pooling/config.json", **{f"pooling_mode_{f}": True for f in flags})
    (folder / "0_Transformer").mkdir()
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        shutil.move(folder / name, folder / "0_Transformer")
    write_json(folder / "0_Transformer/sentence_roberta_config.json", {"max_seq_length": 9})
    listed = json.loads((folder / "modules.json").read_text())
    write_json(folder / "modules.json", [listed[0] | {"path": "0_Transformer"}, *listed[1:]])
    assert_same(embed(folder), encode(folder))
    assert_same(embed(folder, prompt_name="document"), encode(folder, prompt_name="document"))


def test_do_lower_case_comes_before_a_cased_tokenizer(tmp_path):
    folder = save_by_the_library(tmp_path, modules.Pooling(16))
    cased = embed(folder, texts=["GOOD", "good"])
    edit_json(folder / "sentence_bert_config.json", do_lower_case=True)
    assert not np.allclose(*cased)
    assert_same(embed(folder), encode(folder))


@pytest.mark.parametrize(
    ("kind", "auto_class"),
    [
        ("bert", transformers.AutoModelForMaskedLM),
        ("distilbert", transformers.AutoModel),
        ("mpnet", transformers.AutoModel),
        ("camembert", transformers.AutoModel),
        ("convbert", transformers.AutoModel),
        ("t5", transformers.AutoModelForTextEncoding),
        ("gpt2", transformers.AutoModelForCausalLM),
        ("llama", transformers.AutoModelForCausalLM),
    ],
)
def test_a_plain_model_gets_what_the_library_gives_it(tmp_path, kind, auto_class):
    folder = save_encoder(tmp_path / "model", kind, auto_class)
    assert_same(embed(folder), encode(folder, batch_size=1))


def test_the_padded_pass_of_a_gpu_gives_the_same(tmp_path, monkeypatch):
    graphs_on_the_cpu(monkeypatch)
    folder = save_encoder(tmp_path / "model", "mpnet")
    assert_same(embed(folder, {"max_batch_size": 2}), encode(folder))


def test_pooling_and_the_layers_after_it_stay_on_the_gpu(tmp_path):
    folder = save_by_the_library(tmp_path, modules.Pooling(16, MODES), modules.Dense(96, 4))
    save_encoder(folder, "mpnet")
    settings = EmbedderSettings(task="text-embedding", model="model")
    card = describe_embedder(settings, tmp_path, weights=True)
    with fake_cuda(), torch.inference_mode():
        network = hub_text.load(card, settings, CUDA)
        ids = torch.ones(3, 16, dtype=torch.int64, device=CUDA)
        vectors = network.head(network.pool(network.body(ids, ids, ids * 0)["states"], ids, ids))
    assert (vectors.device, vectors.dtype, vectors.shape) == (CUDA, torch.float32, (3, 4))


def test_a_step_that_replaces_the_embedding_leaves_the_token_count_alone(tmp_path):
    (tmp_path / "steps.py").write_text("def negate(embedding):\n    return -embedding\n")
    pipeline = {"task": "text-embedding", "model": "model", "after": "steps.py:negate"}
    write_json(tmp_path / "pipelines.yaml", {"pipelines": {"it": pipeline}})
    reply = load_stage("it_negate", tmp_path / "pipelines.yaml")(EMBEDDING=[[1, 2]])
    assert {name: values.tolist() for name, values in reply.items()} == {"EMBEDDING": [[-1, -2]]}


def test_the_keys_override_the_files(tmp_path):
    folder = save_embedding_model(tmp_path / "model")
    tokens = encode(folder, output_value="token_embeddings")
    expected = [torch.cat([each.amax(0), each[0]]) for each in tokens]
    assert_same(embed(folder, {"pooling": ["MAX", "cls"], "normalize": False}), expected)
    plain = save_embedding_model(tmp_path / "plain", normalize=False, truncate_dim=5)
    assert_same(embed(plain, {"normalize": True}), encode(plain, normalize_embeddings=True))


@pytest.mark.parametrize("normalize", [True, False])
def test_fewer_dimensions_keep_length_1_if_the_whole_has_it(tmp_path, normalize):
    folder = save_embedding_model(tmp_path / "model", normalize=normalize)
    expected = encode(folder, truncate_dim=3, normalize_embeddings=normalize)
    assert_same(embed(folder, dimensions=3), expected)
    with pytest.raises(InvalidInput, match=f"parameter dimensions: expected at most {WIDTH}, got"):
        embed(folder, dimensions=WIDTH + 1)


def test_an_unknown_prompt_is_refused_with_the_known_ones(model):
    with pytest.raises(InvalidInput, match=r'prompt_name: .*"query"\? \(there are: query, doc'):
        embed(model, prompt_name="querry")


POOLING, DENSE = "1_Pooling/config.json", "2_Dense/config.json"
NETWORK, OPTIONS = "sentence_bert_config.json", "config_sentence_transformers.json"


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (POOLING, {"pooling_mode": "median"}, "pooling_mode: expected 'cls'.*median"),
        (POOLING, {"pooling_mode": ["cls", "max"]}, "module Dense on the 16 values .* cls, max"),
        (DENSE, {"activation_function": "my.Swish"}, "activation my.Swish"),
        (DENSE, {"module_input_name": "token_embeddings"}, "module_input_name"),
        (NETWORK, {"processing_kwargs": {"text": {"max_length": 4}}}, "processing_kwargs is not"),
        (NETWORK, {"modality_config": {"message": {}}}, "modality_config is not"),
        (OPTIONS, {"model_type": "SparseEncoder"}, "saved as a SparseEncoder"),
        (OPTIONS, {"default_prompt_name": "title"}, '"title", is not among its prompts'),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(model, file, change, message):
    edit_json(model / file, **change)
    with pytest.raises(ModelError, match=message):
        embed(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"type": "sentence_transformers.models.Asym"}, r"module sentence_.*\.Asym is not"),
        ({"type": "pylate.models.Dense"}, "module pylate.models.Dense is not"),
        ({"type": "sentence_transformers.models.Pooling"}, "Transformer, Pooling, Pooling"),
        ({"path": "gone"}, "module Dense has no gone/config.json"),
        ({"path": "../other"}, "outside the model's folder"),
    ],
)
def test_a_module_that_is_not_implemented_is_refused_by_name(model, change, message):
    listed = json.loads((model / "modules.json").read_text())
    listed[2] |= change
    write_json(model / "modules.json", listed)
    with pytest.raises(ModelError, match=message):
        embed(model)


def test_an_adapter_is_refused_rather_than_left_out(model):
    write_json(model / "adapter_config.json", {"peft_type": "LORA"})
    with pytest.raises(ModelError, match="PEFT adapter is not implemented"):
        embed(model)
