"""Photos and sentences to try a server with."""

from importlib.util import find_spec
from pathlib import Path

from tritonpipe.errors import ConfigError

SENTENCES = (
    "A warm, funny film that earns every one of its tears.",
    "The plot is thin and the jokes fall flat.",
    "The setup took one command and it simply worked.",
)


def sample_photos() -> list[Path]:
    """From scikit-image: CC0 photos by Rachel Michetti and Stefan van der Walt, and NASA's."""
    package = find_spec("skimage")  # Only its files are needed, so it is not imported.
    if package is None or package.origin is None:
        raise ConfigError("the sample photos come with tritonpipe's [server] extra; install that")
    folder = Path(package.origin).parent / "data"
    return [folder / name for name in ("coffee.png", "chelsea.png", "astronaut.png")]
