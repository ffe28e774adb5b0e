"""The `tritonserver` inside NVIDIA's pytriton wheel, and what it needs in order to run."""

import os
import platform
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from tritonpipe.errors import ConfigError

_STUB = "triton_python_backend_stub"


@dataclass(frozen=True)
class Installation:
    home: Path

    @property
    def binary(self) -> Path:
        return self.home / "bin" / "tritonserver"

    def lay_out_backends(self, folder: Path) -> None:
        """The wheel has a stub for each Python; a backend folder must hold just ours."""
        (folder / "python").mkdir(parents=True)
        for entry in (self.home / "backends" / "python").iterdir():
            (folder / "python" / entry.name).symlink_to(entry)
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        shutil.copy(self.home / "python_backend_stubs" / python / _STUB, folder / "python")

    def environment(self) -> dict[str, str]:
        libraries = [
            sysconfig.get_config_var("LIBDIR"),
            self.home.parents[1] / "nvidia_pytriton.libs",
        ]
        return {
            # The stages' BLAS and tokenizers scale by instances; torch is given its threads.
            "OPENBLAS_NUM_THREADS": "1",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            **os.environ,
            "LD_LIBRARY_PATH": _in_front("LD_LIBRARY_PATH", *libraries),
            # The stub finds its packages through the python3 on PATH, and ignores PYTHONPATH.
            "PATH": _in_front("PATH", Path(sys.executable).parent),
        }


def find_installation() -> Installation:
    libc, libc_version = platform.libc_ver()
    recent_glibc = libc == "glibc" and tuple(map(int, libc_version.split(".")[:2])) >= (2, 35)
    if sys.platform != "linux" or not recent_glibc or sys.version_info >= (3, 13):
        raise ConfigError(
            "the embedded Triton needs Linux, glibc 2.35 or newer, and Python 3.12 or older; "
            "elsewhere, run `docker compose up` and pass --url"
        )
    package = find_spec("pytriton")
    if package is None or package.origin is None:
        raise ConfigError("Triton is not installed; install tritonpipe with its [server] extra")
    if int(version("numpy").partition(".")[0]) >= 2:
        raise ConfigError(
            "the embedded Triton returns empty tensors under numpy 2; run: pip install 'numpy<2'"
        )
    return Installation(Path(package.origin).parent / "tritonserver")


def _in_front(variable: str, *folders: object) -> str:
    return os.pathsep.join(str(part) for part in (*folders, os.environ.get(variable)) if part)
