"""Fetches the weights of a repository's networks, and finds what is wrong before Triton starts."""

from collections.abc import Iterable
from pathlib import Path

from tritonpipe.contract.settings import ClassifierSettings, DetectorNetwork
from tritonpipe.errors import blame
from tritonpipe.models.detectors import describe_detector
from tritonpipe.models.texts import describe_text_model
from tritonpipe.models.torchvision_zoo import state_dict_file
from tritonpipe.repository.reading import StoredModel


def fetch_weights(models: Iterable[StoredModel], root: Path) -> dict[str, Path]:
    """Where each network's files are, by the name that its settings give it."""
    places = {}
    for model in models:
        settings = model.settings()
        with blame(model.name):
            if isinstance(settings, ClassifierSettings):
                places[settings.model] = describe_text_model(settings, root, weights=True).folder
            elif isinstance(settings, DetectorNetwork):
                source = describe_detector(settings, root, weights=True).source
                places[settings.model] = source.path
                if source.kind == "torchvision":
                    places[settings.model] = state_dict_file(source, settings.weights, root)
    return places
