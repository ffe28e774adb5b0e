"""What the text tasks share: each runs as a tokenizer, a network, and a stage that reads it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.typing import ArrayLike

from tritonpipe.contract import tensors as t
from tritonpipe.contract.options import Options
from tritonpipe.contract.results import TextResult
from tritonpipe.contract.settings import TextModel
from tritonpipe.contract.values import Count, unknown
from tritonpipe.errors import ConfigError
from tritonpipe.samples import SENTENCES
from tritonpipe.tasks import TASKS
from tritonpipe.tasks.task import CLASSIFIER, Task

if TYPE_CHECKING:
    from tritonpipe.models.texts import TextCard
    from tritonpipe.text.tokenizing import TextTokenizer, Tokens

Item = Mapping[t.Tensor, t.Array]
"""One text's row of each tensor."""


class TextOptions(Options):
    truncate: bool = True


class RankingOptions(TextOptions):
    top_labels: Count = 5


class TextTask(Task, ABC):
    """The class states the task. An instance does its work for one model, inside a stage."""

    kind = CLASSIFIER
    outputs: ClassVar[Sequence[t.Tensor]] = (t.RESULT,)
    options: ClassVar[type[TextOptions]] = TextOptions
    result: ClassVar[type[TextResult]]
    settings_type: ClassVar[type[TextModel]] = TextModel
    """Those of its last stage. Any that a subclass adds are keys of its pipelines in a spec."""
    answers: ClassVar[str]
    """What it gives, in the plural. Its last stage is named PIPELINE_ANSWERS."""
    examples: ClassVar[Sequence[str]] = SENTENCES
    """Texts that the console offers."""
    sample_templates: ClassVar[Sequence[str]] = ("{}",)
    """Each makes a request of any sentence. `bench` takes the first that the model accepts."""

    takes_pairs: ClassVar[bool] = True
    marks: ClassVar[Sequence[t.Tensor]] = ()
    """What the tokenizer says of each token, beside its id. See `mark`."""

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

    def __init__(self, card: "TextCard", settings: TextModel) -> None:
        self.card = card
        self.settings: Any = settings
        """In the last stage, an instance of `settings_type`."""

    @cached_property
    def tokenizer(self) -> "TextTokenizer":
        from tritonpipe.text.tokenizing import TextTokenizer

        return TextTokenizer(self.card.folder, self.card.tokenizer_options, self.card.max_tokens)

    def mark(self, tokens: "Tokens") -> Sequence[ArrayLike]:
        """One text's row of each of `marks`."""
        return ()

    @abstractmethod
    def read(self, item: Item, options: Any) -> TextResult:
        """One text's result, from what the network gave for it."""


def text_tasks() -> dict[str, type[TextTask]]:
    return {name: task for name, task in TASKS.items() if issubclass(task, TextTask)}


def text_task(name: str) -> type[TextTask]:
    task = TASKS.get(name)
    if task is None or not issubclass(task, TextTask):
        raise ConfigError(unknown("text task", name, text_tasks()))
    return task
