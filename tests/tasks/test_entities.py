"""Entities from tiny models, with the stages chained in this process."""

import warnings

import numpy as np
import pytest
import torch
import transformers

from tests.support import SST2
from tests.support.in_process import TextPipeline
from tests.support.tiny_texts import save_tagging_model
from tritonpipe.text.tags import read_tags, tagged_runs
from tritonpipe.text.words import without_spaces, word_starts

TASK = "token-classification"
ROBERTA = "FacebookAI/roberta-base"
XLM_ROBERTA = pytest.param("FacebookAI/xlm-roberta-base", marks=pytest.mark.slow)
PLAIN = "Zoë Müller moved to São Paulo with Krzysztof Przybyszewski and Bjørnstad unwillingly"


@pytest.fixture(scope="module")
def seeded(request, tmp_path_factory):
    """A published tokenizer, before a network whose tags differ from token to token."""
    folder = tmp_path_factory.mktemp("seeded")
    tokenizer = transformers.AutoTokenizer.from_pretrained(request.param)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=8,
        intermediate_size=8,
        num_attention_heads=1,
        num_hidden_layers=0,
        initializer_range=0.5,
        id2label=dict(enumerate(["O", "B-PER", "I-PER", "I-LOC"])),
    )
    transformers.BertForTokenClassification(config).save_pretrained(folder)
    return folder, request.param


@pytest.mark.parametrize("aggregation", ["first", "simple", "max", "average"])
@pytest.mark.parametrize("seeded", [SST2, ROBERTA, XLM_ROBERTA], indirect=True)
def test_each_aggregation_is_that_of_transformers(seeded, aggregation, tmp_path):
    folder, tokenizer = seeded
    # Only with WordPiece does transformers end a word at punctuation, or at a Chinese character.
    text = PLAIN + ", (O'Brien-Smythe) in 北京.\nZürich€5" * (tokenizer == SST2)
    reference = transformers.pipeline("ner", str(folder), device="cpu")
    with warnings.catch_warnings(action="ignore"):
        expected = reference(text, aggregation_strategy=aggregation)
    [result] = TextPipeline(tmp_path, TASK, folder, aggregation=aggregation)(text)
    assert len(expected) > 3
    assert [(e["label"], e["score"], e["text"], e["end"]) for e in result["entities"]] == [
        (e["entity_group"], pytest.approx(e["score"], abs=1e-4), words, e["end"])
        for e in expected
        if (words := text[e["start"] : e["end"]].strip())
    ]


@pytest.mark.parametrize("name", [ROBERTA, XLM_ROBERTA])
def test_a_word_ends_at_punctuation_and_line_ends_with_any_tokenizer(name):
    text = "(Ødegaard)  met\nZoë Müller, in 李 Przemyśl."
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    offsets = np.array(tokens["offset_mapping"])
    words = np.split(offsets, word_starts(text, offsets)[1:])
    found = [text[slice(*without_spaces(text, word[0, 0], word[-1, 1]))] for word in words]
    assert " ".join(filter(None, found)) == "( Ødegaard ) met Zoë Müller , in 李 Przemyśl ."


@pytest.mark.parametrize(("text", "count"), [("我住在北京", 5), ("マリアは", 4), ("Maria", 1)])
def test_in_a_script_without_spaces_each_token_is_a_word(text, count):
    offsets = np.array([(index, index + 1) for index in range(len(text))])
    assert len(word_starts(text, offsets)) == count


@pytest.mark.parametrize(
    ("tags", "entities"),
    [
        ("B-PER I-PER E-PER S-PER O S-LOC", ["PER 0:3", "PER 3:4", "LOC 5:6"]),
        ("B-PER L-PER I-PER U-PER I-PER", ["PER 0:2", "PER 2:3", "PER 3:4", "PER 4:5"]),
        ("B-PER I-PER B-PER I-LOC O", ["PER 0:2", "PER 2:3", "LOC 3:4"]),
        ("I-PER I-PER O I-PER", ["PER 0:2", "PER 3:4"]),
        ("B_ORG M_ORG E_ORG", ["ORG 0:3"]),
        ("PER-B PER-I PER-B", ["PER 0:2", "PER 2:3"]),
        ("B-creative-work I-creative-work", ["creative-work 0:2"]),
        ("PER PER O E-MAIL E-MAIL", ["PER 0:2", "E-MAIL 3:5"]),
    ],
)
def test_tag_schemes(tags, entities):
    read = read_tags(tags.split())
    assert [f"{read[a].label} {a}:{b}" for a, b in tagged_runs(read)] == entities


def test_an_entity_anywhere_in_a_long_text_comes_once_and_whole(tmp_path):
    tags = {"mary": "B-PER", "ann": "I-PER", "smith": "E-PER"}
    save_tagging_model(tmp_path, tags, max_position_embeddings=32)
    find = TextPipeline(tmp_path, TASK, tmp_path, long_text="window")
    texts = [f"{'🙂 ' * n}Mary Ann Smith{' bad' * (80 - n)}" for n in range(81)]
    for n, result in enumerate(find(*texts)):
        [entity] = result["entities"]
        assert (entity["text"], entity["start"]) == ("Mary Ann Smith", 2 * n)
        assert not result["truncated"]
    crowd, short, empty = find("Mary Ann Smith " * 100, "Mary Smith", "")
    assert [entity["start"] for entity in crowd["entities"]] == list(range(0, 1500, 15))
    assert (len(short["entities"]), len(empty["entities"])) == (1, 0)
    assert find(texts[-1], long_text="truncate") == [{"entities": [], "truncated": True}]
