"""A text model for each way of reading the last layer, and one that has no tuned pass."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import torch
import transformers
from torch import Tensor

from tritonpipe.contract.tensors import EMBEDDING, RESULT, TEXT
from tritonpipe.selfcheck.findings import ScoredItem, vector_findings
from tritonpipe.selfcheck.inputs import SENTENCES
from tritonpipe.selfcheck.specimens.specimen import Specimen
from tritonpipe.selfcheck.specimens.weights import Spread, calibrate, link_cached

_SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_SMALL = {"vocab_size": 200, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_SPREADS: dict[str, Spread] = {
    "vocab_projector": (0, 4),
    # What a block adds to its input is kept small, or all tokens of a text would end up alike.
    r"output\.dense|out_lin|lin2": (0, 0.2),
}


class _TextSpecimen(Specimen):
    tensors = (TEXT.name, RESULT.name)
    task: ClassVar[str] = "text-classification"
    auto_class: ClassVar[str] = "AutoModelForSequenceClassification"
    architecture: ClassVar[str]
    published: ClassVar[str | None] = None
    labels: ClassVar[tuple[str, ...]] = ("NEGATIVE", "POSITIVE")

    def create(self, small: bool) -> dict[str, Any]:
        if self.published and not small:
            self.real_weights = link_cached(self.published, self.folder / "model")
        if not self.real_weights:
            self._seed(_SMALL if small else {})
        return {"task": self.task, "model": "model"}

    def _seed(self, sizes: dict[str, int]) -> None:
        config = transformers.AutoConfig.for_model(
            self.architecture,
            id2label=dict(enumerate(self.labels)),
            tie_word_embeddings=False,
            **sizes,
        )
        words = dict.fromkeys(re.findall(r"\w+|\S", " ".join(SENTENCES).lower()))
        tokens = [*_SPECIAL_TOKENS, *words, *(f"word{n}" for n in range(config.vocab_size))]
        vocabulary = dict(zip(tokens, range(config.vocab_size), strict=False))
        transformers.BertTokenizer(vocab=vocabulary).save_pretrained(self.folder / "model")

        model = getattr(transformers, self.auto_class).from_config(config)
        examples = self._tokenizer(list(SENTENCES), padding=True, return_tensors="pt")
        calibrate(model, lambda: model(examples.input_ids, examples.attention_mask), _SPREADS)
        model.save_pretrained(self.folder / "model")

    @cached_property
    def _tokenizer(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(self.folder / "model")

    def items(self) -> Sequence[bytes]:
        return [sentence.encode() for sentence in SENTENCES]

    def load(self) -> Any:
        return getattr(transformers, self.auto_class).from_pretrained(self.folder / "model")

    def preprocess(self, item: bytes) -> tuple[Tensor, Tensor]:
        ids = self._tokenizer(item.decode(), return_tensors="pt").input_ids
        return ids[None].float(), torch.tensor(ids.shape)

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.model(batch.flatten(1).long()).logits
        return logits.view(len(batch), -1, logits.shape[-1]), torch.zeros(len(batch), 1, 4)

    def postprocess(self, scores: Tensor, boxes: Tensor, size: Tensor) -> list[ScoredItem]:
        """Only for timing: the reference is transformers' own pipeline."""
        best, ids = scores.softmax(1).max(1)
        return list(map(ScoredItem, map(str, ids.tolist()), best.tolist()))

    def reference(self, item: bytes) -> list[ScoredItem]:
        found = self._pipeline(item.decode(), top_k=None)
        return [ScoredItem(label["label"], label["score"]) for label in found]

    @cached_property
    def _pipeline(self) -> Any:
        pipeline: Any = transformers.pipeline
        return pipeline(self.task, self.model, tokenizer=self._tokenizer, device="cpu")


class Sentiment(_TextSpecimen):
    architecture = "distilbert"
    published = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


class Electra(_TextSpecimen):
    architecture = "electra"


class Ner(_TextSpecimen):
    task, auto_class = "token-classification", "AutoModelForTokenClassification"
    architecture, published = "bert", "dslim/bert-base-NER"
    labels = ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")

    def reference(self, item: bytes) -> list[ScoredItem]:
        found = self._pipeline(item.decode(), aggregation_strategy="first")
        return [
            ScoredItem(f"{e['entity_group']} {e['start']}:{e['end']}", float(e["score"]))
            for e in found
        ]


class MaskedLm(_TextSpecimen):
    task, auto_class = "fill-mask", "AutoModelForMaskedLM"
    architecture, published = "distilbert", "distilbert/distilbert-base-uncased"

    def items(self) -> Sequence[bytes]:
        return [re.sub(r" \w+", " [MASK]", sentence, count=1).encode() for sentence in SENTENCES]

    def reference(self, item: bytes) -> list[ScoredItem]:
        return [ScoredItem(f["token_str"], f["score"]) for f in self._pipeline(item.decode())]


class SentenceEmbedder(_TextSpecimen):
    tensors = (TEXT.name, EMBEDDING.name)
    task, auto_class = "text-embedding", "AutoModel"
    architecture, published = "bert", "sentence-transformers/all-MiniLM-L6-v2"

    def create(self, small: bool) -> dict[str, Any]:
        return super().create(small) | {"pooling": "mean", "normalize": True}

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        states = self.model(batch.flatten(1).long()).last_hidden_state
        return states.mean(1, keepdim=True), torch.zeros(len(batch), 1, 4)

    def postprocess(self, scores: Tensor, boxes: Tensor, size: Tensor) -> list[ScoredItem]:
        return vector_findings((scores[0] / scores[0].norm()).tolist())

    reference = Specimen.reference
