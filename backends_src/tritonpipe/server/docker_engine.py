"""Connects to the Docker engine, and builds or pulls the tritonpipe image."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tritonpipe.contract.container_image import IMAGE_TAG
from tritonpipe.errors import ConfigError, ServerError, gist, needs_extra

with needs_extra("docker"):
    import docker

IMAGE_VARIABLE = "TRITONPIPE_IMAGE"
_CHECKOUT = Path(__file__).parents[3]


@contextmanager
def docker_engine() -> Iterator[Any]:
    try:
        engine = docker.from_env()  # This asks the engine for its version.
    except (docker.errors.DockerException, OSError) as error:
        if "Permission denied" in str(error):
            raise ServerError(
                "the Docker engine refuses this user; join the docker group, or leave out --docker"
            ) from None
        place = f" at {host}" if (host := os.environ.get("DOCKER_HOST")) else ""
        raise ServerError(
            f"no Docker engine answers{place}; start one, or leave out --docker"
        ) from None
    with closing(engine):
        yield engine


@contextmanager
def engine_errors(action: str) -> Iterator[None]:
    try:
        yield
    except (docker.errors.DockerException, OSError) as error:
        cause = getattr(error, "explanation", None) or gist(error)
        raise ServerError(f"Docker failed to {action}: {cause}") from None


def provide_image(engine: Any, show: Callable[[str], None]) -> str:
    """The image that TRITONPIPE_IMAGE names, or else one built from the current sources."""
    if named := os.environ.get(IMAGE_VARIABLE):
        with engine_errors(f"pull {named}"):
            try:
                engine.images.get(named)
            except docker.errors.NotFound:
                show(f"Pulling {named}…")
                _show_progress(engine.api.pull(named, stream=True, decode=True), show)
        return named
    if not ((_CHECKOUT / "Dockerfile").is_file() and (_CHECKOUT / "backends_src").is_dir()):
        raise ConfigError(
            "an installed wheel has no Dockerfile to build from; run `docker build -t NAME .` "
            f"in tritonpipe's source folder, and set {IMAGE_VARIABLE}=NAME"
        )
    show(f"Building {IMAGE_TAG}; the first build downloads NVIDIA's image, which is many GB.")
    with engine_errors(f"build {IMAGE_TAG}"):
        _show_progress(engine.api.build(str(_CHECKOUT), IMAGE_TAG, forcerm=True, decode=True), show)
    return IMAGE_TAG


def _show_progress(events: Iterable[dict[str, Any]], show: Callable[[str], None]) -> None:
    """Show a build's or a pull's output. Docker reports a failure as an event, after HTTP 200."""
    for event in events:
        if problem := event.get("errorDetail", {}).get("message") or event.get("error"):
            raise docker.errors.DockerException(problem)
        text = event.get("stream") or ("" if "progressDetail" in event else event.get("status"))
        for line in filter(str.strip, (text or "").splitlines()):
            show(line)
