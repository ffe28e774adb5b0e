"""The Dockerfile's command with no engine: the embedded binary stands in for the image's Triton."""

import json
import re
import sys

import psutil

from tests.support import ROOT
from tests.support.plain import ask, model, stages_of, triton_of
from tests.support.server import Server
from tritonpipe import Client
from tritonpipe.server.installation import find_installation

# A newer Triton has this option. The script notes it and leaves it out.
TRITON = """#!{python}
import os, sys
if "--help" in sys.argv:
    sys.exit("  --http-max-input-size <integer>")
rest = [word for word in sys.argv[1:] if not word.startswith("--http-max-input-size")]
open({noted!r}, "w").write(" ".join(set(sys.argv[1:]) - set(rest)))
os.execv({binary!r}, [{binary!r}, *rest])
"""
# Makes `serve` inherit orphans, as a container's first process does (PR_SET_CHILD_SUBREAPER).
AS_FIRST = (
    "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1); os.execv(sys.argv[1], sys.argv[1:])"
)


def test_the_images_command_serves_guards_recovers_and_stops(tmp_path):
    dockerfile = (ROOT / "Dockerfile").read_text()
    entry, command = map(json.loads, re.findall(r"^(?:ENTRYPOINT|CMD) (.*)", dockerfile, re.M))
    assert (entry, command[0]) == (["tritonpipe"], "serve")
    repository = model(tmp_path / "model_repository", "a", "x + 1")
    arguments = [repository if word == "/model_repository" else word for word in command[1:]]

    embedded, home, noted = find_installation(), tmp_path / "tritonserver", tmp_path / "noted"
    embedded.lay_out_backends(home / "backends")
    (home / "bin").mkdir()
    script = TRITON.format(python=sys.executable, noted=str(noted), binary=str(embedded.binary))
    (home / "bin" / "tritonserver").write_text(script)
    (home / "bin" / "tritonserver").chmod(0o755)
    [variable] = re.findall(r"(\w+)=/opt/tritonserver$", dockerfile, re.M)
    env = embedded.environment() | {variable: str(home), "TRITONPIPE_API_KEY": "k"}

    with Server(*arguments, env=env, wrapper=[sys.executable, "-c", AS_FIRST]) as server:
        assert noted.read_text() == f"--http-max-input-size={128 * 2**20}"
        assert "warning" not in server.output
        assert "TRITONPIPE_API_KEY" not in stages_of(server)["a"].environ()
        server.after(stages_of(server)["a"].kill, "(?s)a died.*ready again")
        children = psutil.Process(server.process.pid).children()
        assert psutil.STATUS_ZOMBIE not in [child.status() for child in children]
        assert f"--backend-directory={home}/backends" in triton_of(server).cmdline()
        with Client(server.url, api_key="k") as client:
            assert ask(client, "a", 1) == 2
        server.process.terminate()
        assert server.process.wait(60) == 0
