"""Models on the Hugging Face hub. The cache comes first, so a fetched model needs no network."""

import io
import json
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from tritonpipe.errors import ModelError, gist, needs_extra

OnBytes = Callable[[int], None]
"""Called with the number of bytes that have just arrived."""

# No Python files, so a model's remote code never reaches the disk.
_SMALL_FILES = ["*.json", "*.txt", "*.model"]
# In order of preference. transformers reads the second kind as tensors only.
WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
_PREPROCESSOR_FILES = ("*processor_config.json", "tokenizer.json", "vocab.*", "*.model")


def snapshot(
    repo_id: str, revision: str | None, *, weights: bool, on_bytes: OnBytes = lambda count: None
) -> Path:
    """A local folder with the model's small files, and its weights if asked. Prints no bar."""
    cached = _cached(repo_id, revision, weights)
    if cached and _has_preprocessor(cached):
        return cached

    def get(*patterns: str, under: Path = Path()) -> Path:
        bar = _silent_tqdm(on_bytes)
        return Path(_download(repo_id, revision, *patterns, under=under, tqdm_class=bar))

    try:
        folder = get()
        if (under := network_folder(folder).relative_to(folder)).parts:
            get(under=under)
        for pattern in WEIGHT_FILES:
            if weights and not _has_weights(folder / under):
                folder = get(pattern, under=under)
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        if cached:
            return cached
        raise ModelError(
            f"not a local folder, not in the cache, and the hub did not give it: {gist(error)}"
        ) from error
    if not _has_network(folder, weights):
        if (module := _first_module(folder, "type")) and not module.endswith(".Transformer"):
            raise ModelError(f"its module {module} is not implemented")
        raise ModelError("the hub has no transformers config and weights under that name")
    return folder


def add_file(repo_id: str, folder: Path, name: str) -> None:
    """Put one more file in a snapshot's folder, if the model has it. The hub is asked only once."""
    from huggingface_hub import get_cached_repo_tree, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    commit, bar = folder.name, _silent_tqdm(lambda count: None)
    if try_to_load_from_cache(repo_id, name, revision=commit) is not None:
        return
    try:
        try:
            files = get_cached_repo_tree(repo_id, revision=commit)
        except CachedRepoTreeNotFoundError:  # transformers fills a cache without the list of files.
            _download(repo_id, commit, tqdm_class=bar)
            files = get_cached_repo_tree(repo_id, revision=commit)
        if any(file.path == name for file in files):
            hf_hub_download(repo_id, name, revision=commit, tqdm_class=bar)
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise ModelError(
            f"the cache lacks {name}; run `tritonpipe fetch` where the hub can be reached: "
            f"{gist(error)}"
        ) from error


def network_folder(folder: Path) -> Path:
    """Where a model's config and weights are. Early sentence-transformers used a subfolder."""
    inner = Path(_first_module(folder, "path"))
    return folder / inner if inner.name == str(inner) != ".." else folder


def _first_module(folder: Path, key: str) -> str:
    """From sentence-transformers' list. Its own reader says what is wrong with a broken one."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads((folder / "modules.json").read_bytes())[0][key])
    return ""


def cached_snapshot(repo_id: str) -> Path | None:
    """The folder that `snapshot` would give with weights, if that needs no network."""
    cached = _cached(repo_id, None, weights=True)
    return cached if cached and _has_preprocessor(cached) else None


def missing_bytes(repo_id: str, revision: str | None) -> int:
    """The bytes that `snapshot` with weights would download; 0 if cached, or if that is unknown."""
    if _cached(repo_id, revision, weights=True):
        return 0
    try:
        files = _download(
            repo_id,
            revision,
            *WEIGHT_FILES,
            dry_run=True,
            tqdm_class=_silent_tqdm(lambda count: None),
        )
    except Exception:  # `snapshot` meets the same error, and reports it.
        return 0
    offered = (p for p in WEIGHT_FILES if any(fnmatch(file.filename, p) for file in files))
    wanted = [*_SMALL_FILES, next(offered, "")]
    return sum(
        file.file_size or 0
        for file in files
        if file.will_download and any(fnmatch(file.filename, pattern) for pattern in wanted)
    )


def _download(
    repo_id: str, revision: str | None, *patterns: str, under: Path = Path(), **options: Any
) -> Any:
    """The hub's `snapshot_download`, of one folder's small files and those that match."""
    with needs_extra("stages"):
        from huggingface_hub import snapshot_download

    allowed = [(under / pattern).as_posix() for pattern in (*_SMALL_FILES, *patterns)]
    deeper = (under / "*/*").as_posix()
    return snapshot_download(
        repo_id, revision=revision, allow_patterns=allowed, ignore_patterns=[deeper], **options
    )


def _cached(repo_id: str, revision: str | None, weights: bool) -> Path | None:
    with suppress(OSError, ValueError):
        folder = Path(_download(repo_id, revision, local_files_only=True))
        if _has_network(folder, weights):
            return folder
    return None


def _silent_tqdm(on_bytes: OnBytes) -> type:
    """A tqdm class for one download, which draws nothing and passes on the count of bytes."""
    from tqdm import tqdm

    reported = 0

    class SilentTqdm(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            nonlocal reported
            with self.get_lock():
                super().update(n)
                # The hub counts bytes twice: as they are received, and as they are written.
                if self.unit == "B" and self.n > reported:
                    on_bytes(int(self.n) - reported)
                    reported = int(self.n)

    return SilentTqdm


def _has_network(folder: Path, weights: bool) -> bool:
    folder = network_folder(folder)
    return (folder / "config.json").exists() and (not weights or _has_weights(folder))


def _has_preprocessor(folder: Path) -> bool:
    """Whether a tokenizer or processor is cached; another program may have fetched weights only."""
    folder = network_folder(folder)
    if any(any(folder.glob(pattern)) for pattern in _PREPROCESSOR_FILES):
        return True
    return b'"pretrained_cfg"' in (folder / "config.json").read_bytes()  # timm's is in there.


def _has_weights(folder: Path) -> bool:
    for pattern in WEIGHT_FILES:
        if files := sorted(folder.glob(pattern)):
            _, sharded, total = files[0].stem.rpartition("-of-")
            return not sharded or len(files) == int(total)
    return False
