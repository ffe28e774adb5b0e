"""Imports point one way, and torch stays where it is needed."""

import ast
import subprocess
import sys

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "backends_src" / "tritonpipe"
ALLOWED = {
    "contract": set(),
    "vision": {"contract"},
    "text": {"contract"},
    "models": {"contract", "vision"},
    "tasks": {"contract", "text", "models"},
    "networks": {"contract", "vision", "text", "models"},
    "stages": {"contract", "vision", "text", "models", "networks"},
    "repository": {"contract", "vision", "models"},
    "server": {"contract", "models", "repository"},
    "deploy": {"contract", "models", "repository"},
    "client": {"contract", "vision", "video"},
    "files": {"contract", "vision"},
    "video": {"contract", "vision"},
    "stream": {"contract", "client"},
    "evaluation": {"contract", "vision", "files", "client"},
    "bench": {"contract", "vision", "files", "client"},
    "console": {"contract", "vision", "client"},
    "rest": {"contract", "client"},
    "selfcheck": {
        *("contract", "vision", "models", "networks", "repository", "server", "client", "bench"),
    },
    "cli": {
        *("contract", "models", "repository", "server", "deploy", "client", "console"),
        *("selfcheck", "files", "video", "stream", "evaluation", "bench", "rest"),
    },
}
BELOW_TASKS = ("contract", "vision", "text", "models")


@pytest.mark.parametrize("package", sorted(p.parent.name for p in PACKAGE.glob("*/__init__.py")))
def test_a_package_imports_only_those_below_it(package):
    imported = {
        node.module.split(".")[1]
        for path in (PACKAGE / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tritonpipe.")
    }
    assert imported & set(ALLOWED) <= ALLOWED[package] | {package} | (
        {"tasks"} if package not in BELOW_TASKS else set()
    )


@pytest.mark.parametrize(
    ("package", "absent"),
    [
        ("cli", ["torch", "transformers", "huggingface_hub", "tokenizers"]),
        ("tasks", ["torch", "transformers", "tokenizers", "tritonclient"]),
        ("stages", ["torch", "transformers", "tritonclient", "typer"]),
    ],
)
def test_importing_a_package_leaves_the_heavy_libraries_alone(package, absent):
    modules = [f"tritonpipe.{package}.{p.stem}" for p in (PACKAGE / package).glob("[a-z]*.py")]
    wanted = ", ".join(module for module in modules if not module.endswith(".backend"))
    code = f"import sys, {wanted}; print([name for name in {absent} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


WITHOUT_UNIX = """
import importlib, os, pkgutil, signal, sys

for name in ("fcntl", "resource", "pwd", "grp", "termios", "tty", "pty"):
    sys.modules[name] = None  # Importing it now fails, as on Windows.
del signal.SIGHUP, signal.SIGKILL, os.killpg, os.sched_getaffinity

import tritonpipe.client

for module in pkgutil.walk_packages(tritonpipe.client.__path__, "tritonpipe.client."):
    importlib.import_module(module.name)
for command in ("detect", "classify", "video", "stream", "eval", "bench", "console"):
    importlib.import_module(f"tritonpipe.cli.{command}")
"""


def test_the_client_and_its_commands_need_nothing_that_windows_lacks():
    subprocess.run([sys.executable, "-c", WITHOUT_UNIX], check=True)
