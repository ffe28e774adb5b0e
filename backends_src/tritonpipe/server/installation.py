"""Finds the `tritonserver` to run (the container's or the embedded one) and its environment."""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from tritonpipe.contract.settings import Limits
from tritonpipe.errors import ConfigError
from tritonpipe.server.stub_processes import STUB_PROGRAM

HOME_VARIABLE = "TRITONPIPE_TRITON"
_BODY_LIMIT = "--http-max-input-size"


@dataclass(frozen=True)
class Installation:
    """A Triton installation with the folder layout of NVIDIA's container."""

    home: Path
    embedded: ClassVar[bool] = False

    @property
    def binary(self) -> Path:
        return self.home / "bin" / "tritonserver"

    def command(self, scratch: Path) -> list[str]:
        command = [str(self.binary), f"--backend-directory={self.home / 'backends'}"]
        # Releases before 25.06 would refuse the option.
        usage = subprocess.run([self.binary, "--help"], capture_output=True, text=True)
        if _BODY_LIMIT in usage.stdout + usage.stderr:
            command.append(f"{_BODY_LIMIT}={Limits().max_request_bytes}")
        return command

    def environment(self) -> dict[str, str]:
        return {
            # Stages scale by adding instances, not BLAS threads. Torch's threads are set
            # separately.
            "OPENBLAS_NUM_THREADS": "1",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            **os.environ,
        }


class EmbeddedInstallation(Installation):
    """The Triton inside NVIDIA's pytriton wheel."""

    embedded = True

    def command(self, scratch: Path) -> list[str]:
        self.lay_out_backends(scratch)
        return [str(self.binary), f"--backend-directory={scratch}"]

    def lay_out_backends(self, folder: Path) -> None:
        """Build a backend folder with this Python's stub only; the wheel has one per version."""
        (folder / "python").mkdir(parents=True)
        for entry in (self.home / "backends" / "python").iterdir():
            (folder / "python" / entry.name).symlink_to(entry)
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        shutil.copy(self.home / "python_backend_stubs" / python / STUB_PROGRAM, folder / "python")

    def environment(self) -> dict[str, str]:
        libraries = [
            sysconfig.get_config_var("LIBDIR"),
            self.home.parents[1] / "nvidia_pytriton.libs",
        ]
        return super().environment() | {
            "LD_LIBRARY_PATH": _prepend_path("LD_LIBRARY_PATH", *libraries),
            # The stub finds its packages through the python3 on PATH, and ignores PYTHONPATH.
            "PATH": _prepend_path("PATH", Path(sys.executable).parent),
        }


def find_installation() -> Installation:
    if not (home := os.environ.get(HOME_VARIABLE)):
        return _find_embedded()
    installation = Installation(Path(home).absolute())
    if not installation.binary.is_file():
        raise ConfigError(f"{HOME_VARIABLE} is set, but there is no {installation.binary}")
    return installation


def _find_embedded() -> EmbeddedInstallation:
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
    return EmbeddedInstallation(Path(package.origin).parent / "tritonserver")


def _prepend_path(variable: str, *folders: object) -> str:
    return os.pathsep.join(str(part) for part in (*folders, os.environ.get(variable)) if part)
