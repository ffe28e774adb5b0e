"""A long text is tokenised only in part, and gives what transformers gives for all of it."""

import random
from unittest import mock

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from tests.support import SST2
from tritonpipe.text.excerpts import ExcerptReader
from tritonpipe.text.sequences import TextInput
from tritonpipe.text.tokenizing import TextTokenizer

MIB = 2**20
CHINESE = "今天的天气很好我们一起去公园散步哈哈哈然后回家吃饭"
PIECES = [
    *["the ", "film ", "unbelievably ", " New York", "don't ", "'ll", "'s", "'", "1234", "7"],
    *["a", "ab", "x" * 101, ".", "..", "=", "!?", " ", "  ", "\n", "\t", "\r\n", "\xa0", "▁"],
    *["\0", "\x07", "\u200b", "\u200d", "\ufffd", "e\u0301", "\u0323\u0301", "İ", "ﷺ", "Σ", "ﬁ"],
    *["🙂", "🇩🇪", "哈", CHINESE, "こんにちは", "한국어", "สวัสดี", "[MASK]", "<mask>", "</s>", "<ma"],
]


def random_text(rng):
    """Runs of a few kinds of piece, so that any kind may lie across a cut or fill the text."""
    pieces = rng.sample(PIECES, rng.choice([1, 2, 3, 6, len(PIECES)]))
    repeats = rng.choice([[1], [1, 1, 1, 2, 5], [1, 1, 1, 1, 3, 40, 300]])
    text, length = "", rng.choice([10, 60, 700, 2500, 2500])
    while len(text) < length:
        text += rng.choice(pieces) * rng.choice(repeats)
    return text


def trained(model, trainer, normalizer, pre_tokenizer):
    tokenizer, rng = Tokenizer(model), random.Random(0)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    options = {"vocab_size": 300, "special_tokens": ["<unk>", "</s>"], "show_progress": False}
    texts = ["".join(rng.choices(PIECES[:-8], k=9)) + CHINESE for _ in range(200)]
    tokenizer.train_from_iterator(texts, trainer(**options))
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer)


def sentencepiece():
    def trainer(**options):
        return trainers.UnigramTrainer(unk_token="<unk>", **options)

    spaces = normalizers.Replace(Regex(" {2,}"), " ")
    normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Strip(), spaces])
    return trained(models.Unigram(), trainer, normalizer, pre_tokenizers.Metaspace())


def one_word_bpe():
    """As Llama's: nothing splits the text into words."""
    normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    model = models.BPE(unk_token="<unk>", fuse_unk=True)
    return trained(model, trainers.BpeTrainer, normalizer, None)


def regex_bpe():
    """Digits are grouped from the start of a number, however far away that is."""
    split = pre_tokenizers.Split(Regex(r" ?\p{L}+|\p{N}{1,3}|\s+"), "isolated")
    return trained(models.BPE(unk_token="<unk>"), trainers.BpeTrainer, normalizers.NFC(), split)


def with_added_words(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    greedy = AddedToken("<ma", lstrip=True, rstrip=True, normalized=False)
    tokenizer.add_tokens(["New York", "...", "   ", greedy])
    return tokenizer


KINDS = {
    "wordpiece": lambda: AutoTokenizer.from_pretrained(SST2),
    "byte-level": lambda: AutoTokenizer.from_pretrained("FacebookAI/roberta-base"),
    "sentencepiece": sentencepiece,
    "one-word": one_word_bpe,
    "regex": regex_bpe,
    "wordpiece+added": lambda: with_added_words(SST2),
    "byte-level+added": lambda: with_added_words("FacebookAI/roberta-base"),
    "xlm-roberta": lambda: AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base"),
}


@pytest.fixture(scope="module")
def saved(request, tmp_path_factory):
    tokenizer, folder = KINDS[request.param](), tmp_path_factory.mktemp("tokenizer")
    tokenizer.save_pretrained(folder)
    return tokenizer, folder


def compare(saved, side, cases):
    theirs, folder = saved
    theirs.truncation_side, rng = side, random.Random(side)
    ours = TextTokenizer(folder, {"truncation_side": side}, 0)
    for _ in range(cases):
        ours.max_tokens = rng.choice([7, 8, 23, 24, 64])
        text, pair = random_text(rng), random_text(rng) if rng.random() < 0.3 else None
        if pair:  # The reference joins every combination of the pieces that it cuts off a pair.
            ours.max_tokens = rng.choice([63, 64])
            text, pair = text[:1500], pair[:1500]
        expected = theirs(
            text,
            pair,
            truncation=True,
            max_length=ours.max_tokens,
            return_token_type_ids=True,
            return_special_tokens_mask=True,
            return_offsets_mapping=True,
        )
        assert vars(ours.encode(TextInput(text, pair))) == {
            "ids": expected["input_ids"],
            "type_ids": expected["token_type_ids"],
            "special_tokens_mask": expected["special_tokens_mask"],
            "offsets": expected["offset_mapping"],
            "sequence_ids": expected.sequence_ids(),
            "total": len(expected["input_ids"]),
            "prompt": "",
            "truncated": len(theirs(text, pair, verbose=False)["input_ids"]) > ours.max_tokens,
        }, (text, pair, ours.max_tokens)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("saved", list(KINDS)[:-1], indirect=True)
def test_random_texts_get_the_tokens_of_transformers(saved, side):
    compare(saved, side, cases=20)


@pytest.mark.slow
@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("saved", KINDS, indirect=True)
def test_many_random_texts_get_the_tokens_of_transformers(saved, side):
    compare(saved, side, cases=300)


@pytest.mark.parametrize("unit", ["A fine film. ", CHINESE], ids=["english", "chinese"])
@pytest.mark.parametrize("saved", list(KINDS)[:4], indirect=True)
def test_most_of_a_long_text_is_never_tokenised(saved, unit):
    tokenizer, text = TextTokenizer(saved[1], {}, 512), unit * (MIB // len(unit.encode()))
    real = ExcerptReader._encode
    with mock.patch.object(ExcerptReader, "_encode", autospec=True, side_effect=real) as encode:
        assert len(tokenizer.encode(TextInput("A question?", text)).ids) == 512
    assert sum(len(call.args[1]) for call in encode.call_args_list) < len(text) / 4
