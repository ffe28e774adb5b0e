from tritonpipe.cli.flags import SpecFile
from tritonpipe.cli.terminal import printable
from tritonpipe.models.sources import models_root
from tritonpipe.repository.reading import read_repository
from tritonpipe.repository.spec_file import find_spec
from tritonpipe.server.serving import runtime_copy
from tritonpipe.server.weights import fetch_weights


def command(spec: SpecFile = None) -> None:
    """Download a spec's weights, so that it can be served with no network."""
    loaded = find_spec(spec)
    with runtime_copy(loaded) as repository:
        models = read_repository(repository).values()
        for name, path in fetch_weights(models, models_root(default=loaded.folder)).items():
            print(printable(f"{name}  {path}"))
