"""Zero-shot classification: a text and any labels in, a score for each label out.

The model is trained for natural language inference. Each label becomes a hypothesis, such as
"This example is sports.", and the model says whether the text entails it.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import Classification
from tritonpipe.contract.settings import Text, TextModel, TokenizerSettings
from tritonpipe.contract.values import Count, quoted
from tritonpipe.errors import InvalidInput, ModelError
from tritonpipe.models.texts import TextCard
from tritonpipe.tasks.text import Item, TextOptions, TextTask
from tritonpipe.tasks.text_classification import TextClassification
from tritonpipe.text.scores import best_labels, softmax
from tritonpipe.text.sequences import MOST_SEQUENCES, TextInput

# Not str.format, with which a caller could ask for a label padded to a gigabyte.
_PLACEHOLDER = re.compile(r"\{0?\}")
_LONGEST = 1000
"""The most characters in a label, and in a template."""


def _names(value: Any) -> Any:
    """From a JSON list, or from names with commas."""
    if not isinstance(value, str):
        return value
    if not value.lstrip().startswith("["):
        return [name for name in value.split(",") if name.strip()]
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        raise ValueError('expected a JSON list such as ["a", "b"], or names with commas') from None


def _one_placeholder(template: str) -> str:
    if len(_PLACEHOLDER.findall(template)) != 1:
        raise ValueError("expected one {} where the label goes")
    return template


Label = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=_LONGEST),
    Field(coerce_numbers_to_str=True),
]
# A label that came twice would share its score with itself.
Labels = Annotated[
    tuple[Label, ...],
    BeforeValidator(_names),
    AfterValidator(lambda labels: tuple(dict.fromkeys(labels))),
]
Template = Annotated[str, Field(max_length=_LONGEST), AfterValidator(_one_placeholder)]


class ZeroShotOptions(TextOptions):
    candidate_labels: Labels | None = None
    hypothesis_template: Template | None = None
    multi_label: bool | None = None
    top_labels: Count | None = None


class CandidateLabels(TextModel):
    candidate_labels: Labels = ()
    """The labels for a request that names none."""


class HypothesisSettings(TokenizerSettings, CandidateLabels):
    hypothesis_template: Template = "This example is {}."
    """The sentence that the model tests for each label, which takes the place of {}."""
    max_hypotheses: Annotated[Count, Field(le=MOST_SEQUENCES)] = 1024
    """The most labels times texts in one request."""


class EntailmentSettings(CandidateLabels):
    multi_label: bool = False
    """Whether each label is scored alone. If not, the scores add up to 1."""
    entailment_label: Text | None = None
    """The model's own label for entailment; auto is the one that starts with "entail"."""


class ZeroShotClassification(TextTask):
    outputs = t.CLASSIFICATION_RESULTS
    options = ZeroShotOptions
    result = Classification
    tokenizer_settings, settings_type = HypothesisSettings, EntailmentSettings
    answers = "labels"
    examples = (
        "The striker scored twice in the last ten minutes.",
        "Simmer the onions in butter until they are soft.",
    )
    example_options: ClassVar[Mapping[str, str]] = {"candidate_labels": "sports, cooking, politics"}

    takes_pairs = False
    auto_class, heads = TextClassification.auto_class, TextClassification.heads
    reads = (t.PREDICTIONS,)

    def __init__(self, card: TextCard, settings: TextModel) -> None:
        super().__init__(card, settings)
        if isinstance(settings, EntailmentSettings):
            self._entailment = _entailment_class(card.labels, settings)

    def inputs_for(
        self, text: str, pair: str | None, options: ZeroShotOptions
    ) -> Sequence[TextInput]:
        template = options.hypothesis_template or self.settings.hypothesis_template
        before, after = _PLACEHOLDER.split(template)
        hypotheses = (before + label + after for label in self._labels(options))
        return [TextInput(text, hypothesis, keeps_pair=True) for hypothesis in hypotheses]

    def check_request(self, items: int, options: ZeroShotOptions) -> None:
        labels, limit = len(self._labels(options)), self.settings.max_hypotheses
        if items * labels > limit:
            raise InvalidInput(
                f"{items} texts with {labels} candidate_labels make {items * labels} hypotheses; "
                f"the limit is {limit}. Send fewer, or raise max_hypotheses"
            )

    def read(self, item: Item, options: ZeroShotOptions) -> Classification:
        """As transformers' pipeline does, which scores a lone label as if `multi_label`."""
        logits, labels = item[t.PREDICTIONS], self._labels(options)
        if logits.shape != (expected := (len(labels), len(self.card.labels))):
            raise InvalidInput(
                f"{t.PREDICTIONS.name}: expected {expected[1]} logits for each of {expected[0]} "
                "candidate_labels"
            )
        alone = self.settings.multi_label if options.multi_label is None else options.multi_label
        if alone or len(labels) == 1:
            contradiction = -1 if self._entailment == 0 else 0
            scores = softmax(logits[:, [contradiction, self._entailment]])[:, 1]
        else:
            scores = softmax(logits[:, self._entailment])
        best = best_labels(scores, labels, options.top_labels or len(labels))
        return Classification(best, item[t.TRUNCATED].item())

    typed_forms = staticmethod(TextClassification.typed_forms)

    def _labels(self, options: ZeroShotOptions) -> Sequence[str]:
        if labels := options.candidate_labels or self.settings.candidate_labels:
            return labels
        raise InvalidInput(
            "parameter candidate_labels: expected at least one label, in the request or the spec"
        )


def _entailment_class(labels: Sequence[str], settings: EntailmentSettings) -> int:
    named = settings.entailment_label
    for index, label in enumerate(labels if len(labels) > 1 else ()):
        if label == named if named else label.lower().startswith("entail"):
            return index
    raise ModelError(
        f"{settings.model}: zero-shot classification needs a model for natural language inference, "
        f"but this one's labels, {quoted(labels)}, have no {quoted(named or 'entailment')}. "
        "If one of them means entailment, name it with `entailment_label`"
    )
