"""Text models with one small layer and seeded weights, saved as transformers folders."""

import torch
import transformers

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film", "poison"]


def save_text_model(folder, kind="SequenceClassification", logits=None, **config):
    """`logits` is the model's answer to every input. The word "poison" makes the answer NaN."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    sizes |= {"vocab_size": len(WORDS), "num_hidden_layers": 1, "initializer_range": 0.5}
    if logits:
        config["num_labels"] = len(logits)
    config = transformers.BertConfig(tie_word_embeddings=False, **sizes, **config)
    model = getattr(transformers, f"BertFor{kind}")(config)
    with torch.no_grad():
        model.get_input_embeddings().weight[WORDS.index("poison")] = torch.nan
        if logits:
            model.classifier.weight.zero_()
            model.classifier.bias.copy_(torch.tensor(logits))
    model.save_pretrained(folder)
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return folder


def save_inference_model(folder, labels=("contradiction", "neutral", "entailment")):
    """For zero-shot classification. It takes 32 tokens."""
    ids = {label: index for index, label in enumerate(labels)}
    save_text_model(
        folder, id2label=dict(enumerate(labels)), label2id=ids, max_position_embeddings=32
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, model_max_length=32)
    tokenizer.save_pretrained(folder)
    return folder


def save_answering_model(folder, start="good", end="film", **config):
    """A question-answering model whose answer runs from the word `start` to the word `end`."""
    return _save_lookup_model(folder, "QuestionAnswering", [start, end], **config)


def save_tagging_model(folder, tags, **config):
    """A token classifier that gives each word in `tags` its tag there, and any other word O."""
    labels = dict(enumerate(["O", *tags.values()]))
    return _save_lookup_model(
        folder, "TokenClassification", [None, *tags], id2label=labels, **config
    )


def _save_lookup_model(folder, kind, words, **config):
    """Logit i is high at `words[i]`, wherever it stands. For None it is middling everywhere."""
    vocabulary = list(dict.fromkeys([*WORDS, *filter(None, words)]))
    size = len(vocabulary)
    sizes = {"hidden_size": size, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=size, num_hidden_layers=1, **sizes, **config)
    model = getattr(transformers, f"BertFor{kind}")(config)
    *_, head = model.children()
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.fill_("LayerNorm.weight" in name)
        model.get_input_embeddings().weight.copy_(torch.eye(size))
        for index, word in enumerate(words):
            if word:
                head.weight[index, vocabulary.index(word)] = 4
            else:
                head.bias[index] = 4
    model.save_pretrained(folder)
    ids = {word: index for index, word in enumerate(vocabulary)}
    transformers.BertTokenizer(vocab=ids).save_pretrained(folder)
    return folder
