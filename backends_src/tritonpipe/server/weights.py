"""Fetches a repository's weights, and checks each network's metadata before Triton starts."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeElapsedColumn

from tritonpipe.contract.settings import ClassifierSettings, DetectorNetwork, ImageNetwork
from tritonpipe.errors import blame
from tritonpipe.models import hub
from tritonpipe.models.detectors import describe_detector
from tritonpipe.models.image_models import describe_image_model
from tritonpipe.models.sources import TORCHVISION, is_local
from tritonpipe.models.torchvision_zoo import state_dict_file
from tritonpipe.repository.reading import StoredModel
from tritonpipe.tasks.text import text_task

_Network = ClassifierSettings | DetectorNetwork | ImageNetwork


def fetch_weights(models: Iterable[StoredModel], root: Path) -> dict[str, Path]:
    """Returns the path of each network's files, keyed by its `model` setting."""
    models = list(models)
    _download_from_hub(models, root)
    paths = {}
    for model in models:
        settings = model.settings()
        with blame(model.name):
            if isinstance(settings, ClassifierSettings):
                card = text_task(settings.task).describe(settings, root, weights=True)
                paths[settings.model] = card.folder
            elif isinstance(settings, ImageNetwork):
                source = describe_image_model(settings, root, weights=True).source
                paths[settings.model] = source.path
            elif isinstance(settings, DetectorNetwork):
                source = describe_detector(settings, root, weights=True).source
                paths[settings.model] = source.path
                if source.kind == "torchvision":
                    paths[settings.model] = state_dict_file(source, settings.weights, root)
    return paths


def _download_from_hub(models: Sequence[StoredModel], root: Path) -> None:
    """Download what the cache lacks, with one progress bar on stderr."""
    owners = {
        (settings.model, settings.revision): model.name
        for model in models
        if isinstance(settings := model.settings(), _Network)
        and not (settings.model.startswith(TORCHVISION) or is_local(settings.model, root))
    }
    sizes = {}
    for (repo_id, revision), owner in owners.items():
        with blame(f"{owner}: {repo_id}"):
            if size := hub.missing_bytes(repo_id, revision):
                sizes[repo_id, revision] = size
    if not sizes:
        return
    total = sum(sizes.values())
    columns = (BarColumn(), DownloadColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress("Downloading weights", *columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        for repo_id, revision in sizes:
            with blame(f"{owners[repo_id, revision]}: {repo_id}"):
                hub.snapshot(repo_id, revision, weights=True, on_bytes=partial(bar.advance, task))
        bar.update(task, completed=total)
