"""Checks a repository and fetches its weights before Triton starts."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tritonpipe.contract.values import unknown
from tritonpipe.errors import ConfigError
from tritonpipe.repository.check import check_repository
from tritonpipe.repository.reading import StoredModel, read_repository, with_members
from tritonpipe.server.installation import find_installation
from tritonpipe.server.weights import fetch_weights


def preflight(
    repository: Path, root: Path, show: Callable[[str], None], only: Sequence[str] = ()
) -> list[StoredModel]:
    """Returns the models to load: `only` and their ensemble members, or all of them."""
    require_valid(repository, show, embedded=find_installation().embedded)
    stored = read_repository(repository)
    if missing := [name for name in only if name not in stored]:
        raise ConfigError(unknown("model", missing[0], stored))
    models = with_members(only or stored, stored)
    fetch_weights(models, root)
    return models


def require_valid(repository: Path, show: Callable[[str], None], *, embedded: bool = False) -> None:
    problems = check_repository(repository, embedded=embedded)
    errors = [str(problem) for problem in problems if problem.severity == "error"]
    for problem in problems:
        if problem.severity != "error":
            show(str(problem))
    if errors:
        raise ConfigError("\n".join(["the repository does not pass `tritonpipe check`", *errors]))


def needs_auto_complete(model: StoredModel) -> bool:
    """Whether Triton's auto-complete may add to a config. It costs a process start per model."""
    config = model.config
    if not (config.name and config.input and config.output):
        return True
    if model.members:
        return bool(config.platform != "ensemble")
    sources = model.folder.glob("*/**/*.py")
    return config.backend != "python" or any(b"auto_complete" in p.read_bytes() for p in sources)
