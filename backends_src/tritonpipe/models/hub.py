"""Models on the Hugging Face hub. The cache comes first, so a fetched model needs no network."""

from contextlib import suppress
from pathlib import Path

from tritonpipe.errors import ModelError, gist, needs_extra

# No Python files, so a model's remote code never reaches the disk.
_SMALL_FILES = ["*.json", "*.txt", "*.model"]
# In order of preference. transformers reads the second kind as tensors only.
_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
_FRONT_ENDS = ("*processor_config.json", "tokenizer.json", "vocab.*", "*.model")


def snapshot(repo_id: str, revision: str | None, *, weights: bool) -> Path:
    """A local folder with the model's small files, and its weights if asked."""
    with needs_extra("stages"):
        from huggingface_hub import snapshot_download

    def get(patterns: list[str], cached_only: bool = False) -> Path:
        folder = snapshot_download(
            repo_id,
            revision=revision,
            allow_patterns=patterns,
            ignore_patterns=["*/*"],
            local_files_only=cached_only,
        )
        return Path(folder)

    cached = None
    with suppress(OSError, ValueError):
        folder = get(_SMALL_FILES, cached_only=True)
        if (folder / "config.json").exists() and (not weights or _has_weights(folder)):
            cached = folder
    # Other programs share the cache, and may have taken the weights without the tokenizer.
    if cached and any(any(cached.glob(pattern)) for pattern in _FRONT_ENDS):
        return cached

    try:
        folder = get(_SMALL_FILES)
        for pattern in _WEIGHT_FILES:
            if weights and not _has_weights(folder):
                folder = get([*_SMALL_FILES, pattern])
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        if cached:
            return cached
        raise ModelError(
            f"not a local folder, not in the cache, and the hub did not give it: {gist(error)}"
        ) from error
    if not (folder / "config.json").exists() or (weights and not _has_weights(folder)):
        raise ModelError("the hub has no transformers config and weights under that name")
    return folder


def _has_weights(folder: Path) -> bool:
    for pattern in _WEIGHT_FILES:
        if files := sorted(folder.glob(pattern)):
            _, sharded, total = files[0].stem.rpartition("-of-")
            return not sharded or len(files) == int(total)
    return False
