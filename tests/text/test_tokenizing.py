import pytest
from transformers import AutoTokenizer

from tests.support import SST2
from tritonpipe.contract.settings import ModelSettings
from tritonpipe.models.texts import describe_text_model
from tritonpipe.text.sequences import TextInput
from tritonpipe.text.tokenizing import TextTokenizer

CASES = [
    ("Crème BRÛLÉE, 你好 🙂 [SEP] and [MASK]!", ""),
    ("", ""),
    ("a question?", "its answer."),
    ("word " * 600, ""),
    ("one two " * 400, "three"),
    ("one two " * 400, "three four " * 900),
    ("one two " * 900, "three four " * 400),
]


@pytest.mark.parametrize("model", [SST2, "dslim/bert-base-NER", "FacebookAI/roberta-base"])
def test_tokens_are_those_of_transformers(model, tmp_path):
    card = describe_text_model(ModelSettings(model=model), tmp_path)
    ours = TextTokenizer(card.folder, card.tokenizer_options, card.max_tokens)
    theirs = AutoTokenizer.from_pretrained(model)
    for text, pair in CASES:
        expected = theirs(text, pair or None, truncation=True)
        tokens = ours.encode(TextInput(text, pair or None))
        assert tokens.ids == expected["input_ids"]
        assert tokens.type_ids == expected.get("token_type_ids", [0] * len(tokens.ids))
        assert tokens.truncated == (len(text) > 1000)
