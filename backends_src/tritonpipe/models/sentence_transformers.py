"""Reads the files that sentence-transformers saves beside a transformers model.

`modules.json` lists what a text goes through: the network, then for an embedding model a pooling
and any further layers. Each module has its settings, and any weights, in a folder of its own.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, PositiveInt, TypeAdapter, ValidationError

from tritonpipe.contract.settings import Listed, ModelSettings, TextPooling
from tritonpipe.contract.values import explain
from tritonpipe.errors import ModelError, blame
from tritonpipe.models import hub
from tritonpipe.models.sources import is_local, locate, read_json
from tritonpipe.models.texts import TextCard, describe_text_model, position_limit

Parsed = TypeVar("Parsed")

# Older files have a flag for each pooling. This is the order in which their vectors are joined.
_POOLING_FLAGS: dict[str, TextPooling] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_TRANSFORMER_CONFIGS = [
    f"sentence_{name}_config.json"
    for name in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
]
_MODULES = ("Transformer", "Pooling", "Dense", "LayerNorm", "Normalize", "Dropout")
_INSTRUCTORS = ("hkunlp/instructor-base", "hkunlp/instructor-large", "hkunlp/instructor-xl")


@dataclass(frozen=True)
class Layer:
    """A module that follows the pooling."""

    kind: str
    """Dense, LayerNorm or Normalize."""
    weights: Path | None = None
    """None also where the model was described without its weights."""
    activation: str = "torch.nn.Tanh"
    residual: bool = False


@dataclass(frozen=True)
class PromptedCard(TextCard):
    prompts: dict[str, str]
    """By name, the texts that a request may have put before its own."""
    default_prompt: str


@dataclass(frozen=True)
class EmbeddingCard(PromptedCard):
    pooling: tuple[TextPooling, ...]
    pools_prompt: bool
    layers: tuple[Layer, ...]
    """All but a last Normalize, which is `normalize`."""
    normalize: bool
    dimensions: int | None
    """How many of a vector's values are kept, if not all."""


def describe_embedder(
    settings: ModelSettings, root: Path, *, weights: bool = False
) -> EmbeddingCard:
    """The keys `pooling` and `normalize`, if `settings` has them, override the files."""
    saved = _SavedModel(settings, root, "SentenceTransformer")
    modules = [module for module in saved.modules if module.name != "Dropout"]
    with blame(settings.model):
        names = [module.name for module in modules]
        if modules and (names[:2] != list(_MODULES[:2]) or set(names[2:]) & set(_MODULES[:2])):
            raise ModelError(
                f"its modules are {', '.join(names)}; expected Transformer and Pooling, "
                "then any of Dense, LayerNorm and Normalize"
            )
        layers = [saved.layer(module, weights) for module in modules[2:]]
        pooling = saved.pooling(modules[1]) if modules else saved.usual_pooling()
    normalize = bool(layers) and layers[-1].kind == "Normalize"
    card = EmbeddingCard(
        **vars(saved.card("last_hidden_state", weights)),
        pooling=pooling.pooling_mode,
        pools_prompt=pooling.include_prompt and settings.model not in _INSTRUCTORS,
        layers=tuple(layers[:-1] if normalize else layers),
        normalize=normalize,
        dimensions=saved.options.truncate_dim,
    )
    keys = settings.model_dump(include={"pooling", "normalize"}, exclude_none=True)
    return replace(card, **keys)


def describe_cross_encoder(
    settings: ModelSettings, root: Path, *, weights: bool = False
) -> PromptedCard:
    saved = _SavedModel(settings, root, "CrossEncoder")
    with blame(settings.model):
        if saved.modules[1:]:
            raise ModelError(
                f"its module {saved.modules[1].type} is not implemented for rerank; "
                "expected a Transformer alone"
            )
        if saved.architecture and not saved.architecture.endswith("ForSequenceClassification"):
            raise ModelError(
                f"it is a {saved.architecture}; rerank needs a cross-encoder, whose "
                "architecture ends in ForSequenceClassification"
            )
    card = saved.card("logits", weights)
    if len(card.labels) != 1:
        raise ModelError(
            f"{settings.model}: it has {len(card.labels)} labels, and a reranker has one score; "
            "use task: text-classification, which takes pairs too"
        )
    return card


class _Module(BaseModel):
    type: str
    path: str = ""

    @property
    def name(self) -> str:
        """The library has moved its classes between packages, and kept their names."""
        ours = self.type.startswith("sentence_transformers.")
        return self.type.rpartition(".")[2] if ours else self.type


class _ModelOptions(BaseModel):
    """`config_sentence_transformers.json`."""

    model_type: str = "SentenceTransformer"
    prompts: dict[str, str | None] = {}
    default_prompt_name: str | None = None
    truncate_dim: PositiveInt | None = None


class _TransformerOptions(BaseModel, extra="allow"):
    """`sentence_bert_config.json`. A key that is not here is refused, unless it is empty."""

    max_seq_length: PositiveInt | None = None
    do_lower_case: bool | None = None
    modality_config: dict[str, Any] = {}
    # These change nothing in what `encode` gives, or follow from the ones above.
    transformer_task: Any = None
    module_output_name: Any = None
    unpad_inputs: Any = None
    query_length: Any = None
    document_length: Any = None


class _PoolingOptions(BaseModel):
    pooling_mode: Annotated[tuple[TextPooling, ...], Listed] = ("mean",)
    include_prompt: bool = True


class _LayerOptions(BaseModel):
    activation_function: str = Layer.activation
    use_residual: bool = False
    module_input_name: Literal["sentence_embedding"] = "sentence_embedding"
    module_output_name: Literal["sentence_embedding"] | None = None


class _SavedModel:
    """A model's sentence-transformers files. Those of a hub model are fetched as they are read."""

    def __init__(self, settings: ModelSettings, root: Path, model_type: str) -> None:
        self._settings, self._root = settings, root
        self._plain = describe_text_model(settings, root)
        self._config = read_json(self._plain.folder / "config.json")
        self.architecture = str((self._config.get("architectures") or [""])[0])
        self.modules: list[_Module] = []
        self.options = _ModelOptions(model_type=model_type)
        with blame(settings.model):
            self._folder = locate(settings, root).path
            if listed := self._find("modules.json"):
                self.modules = _read(list[_Module], listed)
                self.options = _read(_ModelOptions, self._find("config_sentence_transformers.json"))
            if self.options.model_type != model_type:
                raise ModelError(
                    f"it was saved as a {self.options.model_type}; this task needs a {model_type}"
                )
            for module in self.modules:
                if module.name not in _MODULES:
                    raise ModelError(f"its module {module.type} is not implemented")
            if (self._plain.folder / "adapter_config.json").exists():
                raise ModelError("its PEFT adapter is not implemented; merge it into the weights")

    def card(self, output: str, weights: bool) -> PromptedCard:
        """`output` is the one that the task reads from the network."""
        card = describe_text_model(self._settings, self._root, weights=weights)
        # The library takes these two names for every embedding model.
        prompts = {"query": "", "document": ""}
        prompts |= {name: text or "" for name, text in self.options.prompts.items()}
        default = self.options.default_prompt_name
        with blame(self._settings.model):
            options = self._transformer(output)
            if default is not None and default not in prompts:
                raise ModelError(f'its default_prompt_name, "{default}", is not among its prompts')
        if most := options.max_seq_length:
            card = replace(card, max_tokens=min(most, position_limit(self._config) or most))
        if options.do_lower_case:
            card = replace(card, tokenizer_options=card.tokenizer_options | {"lower_first": True})
        default_prompt = "" if default is None else prompts[default]
        return PromptedCard(**vars(card), prompts=prompts, default_prompt=default_prompt)

    def usual_pooling(self) -> _PoolingOptions:
        """What the library gives a model that has no `modules.json`."""
        causal = self.architecture.endswith("ForCausalLM") and self._config.get("is_causal", True)
        return _PoolingOptions(pooling_mode=("lasttoken" if causal else "mean",))

    def pooling(self, module: _Module) -> _PoolingOptions:
        path = self._require(module, "config.json")
        config, options = read_json(path), _read(_PoolingOptions, path)
        flagged = tuple(mode for flag, mode in _POOLING_FLAGS.items() if config.get(flag))
        if flagged and "pooling_mode" not in config:
            options.pooling_mode = flagged
        return options

    def layer(self, module: _Module, weights: bool) -> Layer:
        if module.name == "Normalize":
            _read(_LayerOptions, self._find(module.path, "config.json"))
            return Layer(module.name)
        options = _read(_LayerOptions, self._require(module, "config.json"))
        file = self._require(module, "model.safetensors", "pytorch_model.bin") if weights else None
        return Layer(module.name, file, options.activation_function, options.use_residual)

    def _transformer(self, output: str) -> _TransformerOptions:
        if not self.modules:
            inline = self._plain.tokenizer_options.get("chat_template")
            if inline or self._find("chat_template.jinja"):
                raise ModelError("its texts go through a chat template, which is not implemented")
            return _TransformerOptions()
        found = (self._find(self.modules[0].path, name) for name in _TRANSFORMER_CONFIGS)
        options = _read(_TransformerOptions, next(filter(None, found), None))
        usual = {"text": {"method": "forward", "method_output_name": output}}
        if options.modality_config not in ({}, usual):
            raise ModelError(
                f"its Transformer's modality_config is not implemented; expected {usual}, "
                f"got {options.modality_config}"
            )
        for key, value in (options.model_extra or {}).items():
            if value:
                raise ModelError(f"its Transformer's {key} is not implemented")
        return options

    def _require(self, module: _Module, *names: str) -> Path:
        """The first of these files that the module has."""
        for name in names:
            if path := self._find(module.path, name):
                return path
        raise ModelError(f"its module {module.name} has no {Path(module.path, names[0])}")

    def _find(self, *parts: str) -> Path | None:
        name = Path(*parts)
        if name.is_absolute() or ".." in name.parts:
            raise ModelError(f"modules.json: {name.parent} is outside the model's folder")
        if not is_local(self._settings.model, self._root):
            hub.add_file(self._settings.model, self._folder, name.as_posix())
        return self._folder / name if (self._folder / name).is_file() else None


def _read(kind: type[Parsed], path: Path | None) -> Parsed:
    """The JSON in a file. With no file, every key has its default."""
    try:
        return TypeAdapter(kind).validate_json(path.read_text("utf-8-sig") if path else "{}")
    except ValidationError as error:
        problem = error.errors()[0]
        place = "".join(f"{key}: " for key in problem["loc"] if isinstance(key, str))
        raise ModelError(f"{path}: {place}{explain(problem)}") from None
    except UnicodeDecodeError as error:
        raise ModelError(f"{path} is not UTF-8 text: {error}") from None
