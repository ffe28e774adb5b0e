"""Virtual environments for the peers, which are no dependencies of this project."""

import subprocess
import sys
import sysconfig
import venv
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import tritonpipe
from tritonpipe.machine import cache_folder

REQUIREMENTS = {
    "litserve": ["litserve>=0.2.19,<0.3"],
    "ultralytics": ["ultralytics>=8.4,<8.5", "numpy<2"],
    "infinity-emb": ["infinity-emb[server,torch,optimum]==0.0.78"],
}
FOLDER = cache_folder() / "peers"
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",  # Infinity
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "0",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


@cache  # A second call would rewrite `borrowed.pth` under a peer that is starting.
def python(package: str) -> Path:
    """The interpreter that has this package. A peer's own environment is installed on first use.

    It sees this environment's packages behind its own, so torch is not installed again.
    """
    if package not in REQUIREMENTS:
        return Path(sys.executable)
    folder, wanted = FOLDER / package, " ".join(REQUIREMENTS[package])
    interpreter, stamp = folder / "bin" / "python", folder / "installed"
    installed = stamp.exists() and stamp.read_text() == wanted
    if not installed:
        venv.create(folder, clear=True, symlinks=True)
    borrowed = [str(Path(tritonpipe.__file__).parents[1])]
    borrowed += [path for path in sys.path if path.endswith("site-packages")]
    Path(_site_packages(package), "borrowed.pth").write_text("\n".join(borrowed))
    if not installed:
        print(f"Installing {wanted} into {folder}", file=sys.stderr)
        install = [interpreter, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
        subprocess.run([*install, *REQUIREMENTS[package]], check=True)
        stamp.write_text(wanted)
    return interpreter


def version(package: str) -> str:
    return next(
        iter(distributions(name=package, path=[_site_packages(package), *sys.path]))
    ).version


def _site_packages(package: str) -> str:
    return sysconfig.get_path("purelib", "venv", {"base": FOLDER / package})
