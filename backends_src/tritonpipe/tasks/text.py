"""What the text tasks share: each runs as a tokenizer, a network, and a stage that reads it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.typing import ArrayLike

from tritonpipe.contract import tensors as t
from tritonpipe.contract.options import Options
from tritonpipe.contract.results import TextResult
from tritonpipe.contract.settings import ClassifierSettings, LongText, TextModel, TokenizerSettings
from tritonpipe.contract.settled import Settled
from tritonpipe.contract.values import Count, unknown
from tritonpipe.errors import ConfigError
from tritonpipe.models.texts import TextCard, describe_text_model
from tritonpipe.samples import SENTENCES
from tritonpipe.tasks import TASKS
from tritonpipe.tasks.task import CLASSIFIER, Task
from tritonpipe.text.sequences import TextInput

if TYPE_CHECKING:
    from tritonpipe.text.tokenizing import TextTokenizer, Tokens

Item = Mapping[t.Tensor, t.Array]
"""One item's part of each tensor: a row for each of its token sequences, in order.

A short text is one sequence. The texts themselves and `truncated` are single values.
"""


class TextOptions(Options):
    truncate: bool = True
    long_text: LongText | None = None


class RankingOptions(TextOptions):
    top_labels: Count = 5


class TextTask(Task, ABC):
    """The class states the task. An instance does its work for one model, inside a stage."""

    kind = CLASSIFIER
    outputs: ClassVar[Sequence[t.Tensor]] = (t.RESULT,)
    options: ClassVar[type[TextOptions]] = TextOptions
    result: ClassVar[type[TextResult]]
    tokenizer_settings: ClassVar[type[TokenizerSettings]] = TokenizerSettings
    network_settings: ClassVar[type[ClassifierSettings]] = ClassifierSettings
    settings_type: ClassVar[type[TextModel]] = TextModel
    """Those of its last stage. What a subclass of any of the three adds are keys of a spec."""
    network: ClassVar[str] = "classifier"
    """The stage that runs its network is named PIPELINE_NETWORK."""
    answers: ClassVar[str]
    """What it gives, in the plural. Its last stage is named PIPELINE_ANSWERS."""
    examples: ClassVar[Sequence[str]] = SENTENCES
    """Texts that the console offers."""
    example_pairs: ClassVar[Sequence[str]] = ("",)
    """The second text of each example. A reranker's has a document on each line."""
    example_options: ClassVar[Mapping[str, str]] = {}
    """What the examples need, if the pipeline has no such setting of its own."""
    sample_templates: ClassVar[Sequence[str]] = ("{}",)
    """Each makes a request of any sentence. `bench` takes the first that the model accepts."""

    takes_pairs: ClassVar[bool] = True
    needs_pair: ClassVar[bool] = False
    """Whether every item is a pair, even one whose second text is empty."""
    merges_windows: ClassVar[bool] = False
    """Whether `read` makes one result of a long text's windows, which are of about one length."""
    long_text: ClassVar[LongText] = "truncate"
    """Unless the spec or the request says otherwise."""
    window_tokens: ClassVar[int | None] = None
    """Unless the spec says otherwise. None for as many as the model takes."""
    marks: ClassVar[Sequence[t.Tensor]] = ()
    """What the tokenizer says of each token, beside its id. See `mark`."""

    describe = staticmethod(describe_text_model)
    """Reads the card of one of its models."""
    auto_class: ClassVar[str]
    """The transformers class that loads its models."""
    heads: ClassVar[Mapping[str, Sequence[str]]] = {}
    """By model type, the layers from hidden states to logits: submodules, or torch.nn classes.

    A type that is listed gets our faster forward pass. Any other runs as transformers has it.
    """
    per_token: ClassVar[bool] = False
    """Whether the network predicts at each position that is marked `wanted`, or once for a text."""
    vocabulary_wide: ClassVar[bool] = False
    """Whether its classes are the tokens of the vocabulary, rather than labels."""
    ranked: ClassVar[Sequence[t.Tensor]] = ()
    """Network outputs for the ids and the scores of the best classes at each wanted position."""

    reads: ClassVar[Sequence[t.Tensor]]
    """What `read` needs, beside `marks` and `truncated`."""

    def __init__(self, card: TextCard, settings: TextModel) -> None:
        self.card = card
        self.settings: Any = settings
        """Those of the stage that it works in."""

    @classmethod
    def inputs(cls) -> Sequence[t.Tensor]:
        return t.TEXT, replace(t.TEXT_PAIR, optional=not cls.needs_pair)

    @classmethod
    def stage_settings(cls) -> Mapping[str, type[TextModel]]:
        """By the stage's module, in the order of the stages."""
        return {
            "tokenizer": cls.tokenizer_settings,
            "token_classifier" if cls.per_token else "classifier": cls.network_settings,
            "text_results": cls.settings_type,
        }

    @cached_property
    def tokenizer(self) -> "TextTokenizer":
        from tritonpipe.text.tokenizing import TextTokenizer

        return TextTokenizer(self.card.folder, self.card.tokenizer_options, self.card.max_tokens)

    def check_request(self, items: int, options: Any) -> None:
        """Refuse, before any work is done, a request that would make too many inputs."""

    def settled(self) -> Settled:
        return Settled()

    def inputs_for(self, text: str, pair: str | None, options: Any) -> Sequence[TextInput]:
        """What the model reads for one item. Each becomes a token sequence, or several windows."""
        return [TextInput(text, pair)]

    def mark(self, tokens: "Tokens") -> Sequence[ArrayLike]:
        """One sequence's row of each of `marks`."""
        return ()

    @abstractmethod
    def read(self, item: Item, options: Any) -> TextResult:
        """One item's result, from what the network gave for it."""


def text_tasks() -> dict[str, type[TextTask]]:
    return {name: task for name, task in TASKS.items() if issubclass(task, TextTask)}


def text_task(name: str) -> type[TextTask]:
    task = TASKS.get(name)
    if task is None or not issubclass(task, TextTask):
        raise ConfigError(unknown("text task", name, text_tasks()))
    return task
