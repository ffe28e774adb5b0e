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
