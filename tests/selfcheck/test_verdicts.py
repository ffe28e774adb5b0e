"""Networks that are wrong on purpose, through a real Triton."""

import pytest
import typer

from tritonpipe.cli.selfcheck import command
from tritonpipe.errors import needs_extra
from tritonpipe.selfcheck.specimens import SPECIMENS
from tritonpipe.selfcheck.specimens.yolo import TorchScriptYolo


class SwappedChannels(TorchScriptYolo):
    def create(self, small):
        return super().create(small) | {"channels": "bgr"}


class Unloadable(TorchScriptYolo):
    def export(self, model, example, path):
        path.write_text("not a network")


class Uninstalled(TorchScriptYolo):
    def create(self, small):
        with needs_extra("magic"):
            __import__("no_such_package")


@pytest.mark.slow
@pytest.mark.server
def test_a_wrong_answer_and_a_failed_load_are_told_apart(monkeypatch, capsys):
    monkeypatch.setitem(SPECIMENS, "yolo-torchscript", SwappedChannels)
    monkeypatch.setitem(SPECIMENS, "unloadable", Unloadable)
    monkeypatch.setitem(SPECIMENS, "uninstalled", Uninstalled)
    with pytest.raises(typer.Exit) as ended:
        command("cpu", "unloadable,uninstalled,yolo-torchscript", small=True)
    out, err = capsys.readouterr()
    assert ended.value.exit_code == 1
    assert [line.split()[1] for line in out.splitlines()[1:]] == ["failed", "skipped", "differs"]
    assert "not a readable torchscript file" in err
    assert "[magic] extra" in err
