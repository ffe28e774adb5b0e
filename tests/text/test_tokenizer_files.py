"""Folders with only a SentencePiece file, or with files that disagree."""

import io

import pytest
import sentencepiece
import transformers

from tests.support.tiny_texts import WORDS
from tests.support.tiny_vectors import edit_json
from tritonpipe.contract.settings import ModelSettings
from tritonpipe.errors import ModelError
from tritonpipe.models.texts import describe_text_model
from tritonpipe.samples import SENTENCES
from tritonpipe.text.sequences import TextInput
from tritonpipe.text.tokenizing import TextTokenizer

TEXT = "the ﬁlm  was ｓlow"  # noqa: RUF001 (SentencePiece's own normaliser has to mend these.)
BERT_LIKE = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "control_symbols": ["[MASK]"]}
BERT_LIKE |= {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]"}


def tokenizer_in(folder):
    card = describe_text_model(ModelSettings(model=str(folder)), folder)
    return TextTokenizer(folder, card.tokenizer_options, 64)


def load(folder, model_type, file, **specials):
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*SENTENCES, TEXT]),
        model_writer=trained,
        vocab_size=100,
        hard_vocab_limit=False,
        minloglevel=2,
        **specials,
    )
    transformers.AutoConfig.for_model(model_type).save_pretrained(folder)
    (folder / file).write_bytes(trained.getvalue())
    pieces = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue()).encode(TEXT)
    return tokenizer_in(folder).encode(TextInput(TEXT)).ids, pieces


def test_deberta_keeps_the_ids_of_its_file(tmp_path):
    ids, pieces = load(tmp_path, "deberta-v2", "spm.model", unk_piece="[UNK]", **BERT_LIKE)
    assert ids == [1, *pieces, 2]


def test_xlm_roberta_shifts_them_by_one(tmp_path):
    ids, pieces = load(tmp_path, "xlm-roberta", "sentencepiece.bpe.model")
    assert ids == [0, *(piece + 1 for piece in pieces), 2]


def test_t5_only_ends_a_text(tmp_path):
    ids, pieces = load(tmp_path, "t5", "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    assert ids == [*pieces, 1]


def test_a_tokenizer_that_is_written_in_python_is_refused_by_name(tmp_path):
    with pytest.raises(ModelError, match="BertGenerationTokenizer has no fast form"):
        load(tmp_path, "bert-generation", "spiece.model")


@pytest.mark.parametrize(
    "options",
    [
        {"do_lower_case": False},
        {"strip_accents": False},
        {"tokenize_chinese_chars": False},
        {"split_special_tokens": True},
        {"model_input_names": ["input_ids", "attention_mask"]},
        {"tokenizer_class": "DistilBertTokenizer"},
        {"tokenizer_class": "TokenizersBackend"},
    ],
    ids=str,
)
def test_the_config_overrides_the_tokenizers_own_file(tmp_path, options):
    transformers.BertConfig().save_pretrained(tmp_path)
    transformers.BertTokenizer({word: n for n, word in enumerate(WORDS)}).save_pretrained(tmp_path)
    given = TextInput("GOOD bád", "film東 [MASK]")
    before = tokenizer_in(tmp_path).encode(given)
    edit_json(tmp_path / "tokenizer_config.json", **options)
    found = tokenizer_in(tmp_path).encode(given)
    expected = transformers.AutoTokenizer.from_pretrained(tmp_path)(given.text, given.pair)
    assert found.ids == expected["input_ids"]
    assert found.type_ids == expected.get("token_type_ids", [0] * len(found.ids))
    assert found != before


def test_a_space_is_put_first_if_the_config_alone_asks_for_it(tmp_path):
    transformers.RobertaConfig().save_pretrained(tmp_path)
    vocabulary = {word: n for n, word in enumerate(["<s>", "<pad>", "</s>", "a", "Ġ"])}
    transformers.RobertaTokenizer(vocabulary, []).save_pretrained(tmp_path)
    edit_json(tmp_path / "tokenizer_config.json", add_prefix_space=True)
    expected = transformers.AutoTokenizer.from_pretrained(tmp_path)("a")["input_ids"]
    assert tokenizer_in(tmp_path).encode(TextInput("a")).ids == expected == [0, 4, 3, 2]
