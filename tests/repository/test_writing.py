import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.server import tritonpipe
from tritonpipe.errors import ConfigError
from tritonpipe.repository.check import check_repository
from tritonpipe.repository.render import render
from tritonpipe.repository.writing import write

ONE = "a: {task: detection, model: m}"
TWO = f"{ONE}\nb: {{task: fill-mask, model: m}}\nc: {{combine: [a, b]}}"
CONFIG = "a_postprocess/config.pbtxt"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): p.read_bytes() for p in files if p.suffix != ".json"}


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def out(spec, tmp_path):
    write(render(spec(TWO)), tmp_path / "out")
    return tmp_path / "out"


def test_an_edit_is_shown_and_kept_unless_forced(spec, out, tmp_path):
    (out / CONFIG).write_text((out / CONFIG).read_text().replace('"0.5"', '"0.9"'))
    edited, wanted = contents(out), render(spec(ONE))
    done = tritonpipe("render", "--out", out, cwd=tmp_path)
    assert done.returncode == 1 and "--force" in done.stderr
    assert '-parameters { key: "score_threshold" value { string_value: "0.9" } }' in done.stderr
    assert contents(out) == edited
    assert tritonpipe("render", "--out", out, "--force", cwd=tmp_path).returncode == 0
    assert contents(out) == wanted


def test_an_edit_that_the_spec_now_makes_too_is_no_conflict(spec, out):
    (out / CONFIG).write_text((out / CONFIG).read_text().replace('"100"', '"7"'))
    write(files := render(spec(TWO.replace("model: m}", "model: m, top_k: 7}", 1))), out)
    assert contents(out) == files


def test_line_ends_are_no_edit_and_a_deleted_file_comes_back(spec, out):
    (out / CONFIG).write_bytes((out / CONFIG).read_bytes().replace(b"\n", b"\r\n"))
    (out / "a/config.pbtxt").unlink()
    assert [change.path for change in write(render(spec(TWO)), out)] == ["a/config.pbtxt"]


def test_stale_models_go_and_all_that_is_foreign_stays(spec, out):
    foreign = ["mine/config.pbtxt", "mine/1/model.py", "a/notes.txt", "b_fillers/notes.txt"]
    for path in [*foreign, "b_tokenizer/1/__pycache__/model.pyc"]:
        put(out / path)
    write(files := render(spec(ONE)), out, force=True)
    assert contents(out) == files | dict.fromkeys(foreign, b"mine")
    assert not (out / "b_tokenizer").exists()


def test_a_stale_model_that_was_edited_is_not_removed(spec, out):
    put(out / "b_fillers/1/model.py")
    with pytest.raises(ConfigError, match=r"b_fillers/1/model\.py"):
        write(render(spec(ONE)), out)


@pytest.mark.parametrize("path", ["a/config.pbtxt", "a/1/model.onnx"])
def test_someones_model_of_the_same_name_is_not_taken_over(spec, tmp_path, path):
    put(tmp_path / "out" / path)
    with pytest.raises(ConfigError, match=r"a/config\.pbtxt"):
        write(render(spec(ONE)), tmp_path / "out")
    assert contents(tmp_path / "out") == {path: b"mine"}


@pytest.mark.parametrize("manifest", ["", "[]", '{"files": 3}'])
def test_with_a_broken_manifest_nothing_counts_as_ours(spec, out, manifest):
    (out / ".tritonpipe.json").write_text(manifest)
    with pytest.raises(ConfigError, match="--force"):
        write(render(spec(ONE.replace("}", ", top_k: 7}"))), out)
    assert write(render(spec(TWO)), out) == []


@pytest.mark.parametrize("link", ["a_postprocess", "a_postprocess/1", "b_fillers"])
def test_a_link_to_a_folder_outside_is_never_followed(spec, out, tmp_path, link):
    shutil.move(out / link, tmp_path / "outside")
    (out / link).symlink_to(tmp_path / "outside")
    before = contents(tmp_path / "outside")
    with pytest.raises(ConfigError, match="leads outside"):
        write(render(spec(ONE.replace("}", ", top_k: 7}"))), out, force=True)
    assert contents(tmp_path / "outside") == before


def test_a_linked_file_is_replaced_and_not_written_through(spec, out, tmp_path):
    put(tmp_path / "outside")
    (out / CONFIG).unlink()
    (out / CONFIG).symlink_to(tmp_path / "outside")
    write(files := render(spec(TWO)), out, force=True)
    assert ((tmp_path / "outside").read_text(), contents(out)) == ("mine", files)


def test_the_repository_itself_may_be_a_link(spec, out, tmp_path):
    (tmp_path / "link").symlink_to(out)
    write(files := render(spec(ONE)), tmp_path / "link")
    assert contents(out) == files


def test_a_manifest_cannot_name_a_file_outside(spec, out, tmp_path):
    put(tmp_path / "outside")
    (out / ".tritonpipe.json").write_text(json.dumps({"files": {"../outside": "0"}}))
    with pytest.raises(ConfigError, match="leads outside"):
        write(render(spec(TWO)), out, force=True)
    assert (tmp_path / "outside").exists()


def after_each_change(monkeypatch, then):
    """Calls `then` whenever something has been written, renamed or removed."""
    busy = []

    def watched(operation):
        def run(*arguments, **options):
            result = operation(*arguments, **options)
            if not busy:
                busy.append(True)
                try:
                    then()
                finally:
                    busy.clear()
            return result

        return run

    for name in ("mkdir", "rename", "replace", "unlink", "rmdir"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    monkeypatch.setattr(Path, "write_bytes", watched(Path.write_bytes))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (ONE, TWO),
        (TWO, ONE),
        (ONE, ONE.replace("}", ", max_items: 4, labels: names.txt}")),
        (ONE.replace("}", ", max_items: 4, labels: names.txt}"), ONE),
        (ONE, ONE.replace("}", ", before: 's.py:f'}")),
    ],
    ids=["more", "fewer", "smaller batch", "larger batch", "a step"],
)
def test_a_kill_at_any_moment_leaves_a_valid_repository(spec, tmp_path, monkeypatch, old, new):
    put(tmp_path / "names.txt")
    put(tmp_path / "s.py", "def f(image): ...")
    write(render(spec(old)), out := tmp_path / "home" / "out")
    files, moments = render(spec(new)), []

    def freeze():
        assert list(out.parent.iterdir()) == [out]
        moments.append(shutil.copytree(out, tmp_path / str(len(moments))))

    with monkeypatch.context() as patch:
        after_each_change(patch, freeze)
        write(files, out)
    assert len(moments) > 10
    for moment in moments:
        assert [p for p in check_repository(moment) if p.severity == "error"] == []
        write(files, moment)
        assert contents(moment) == files


def test_ctrl_c_at_any_moment_leaves_the_old_or_the_new(spec, tmp_path, monkeypatch):
    # Another task changes the tensors, so that no order of files would do.
    old = render(spec("b: {task: fill-mask, model: m}"))
    new = render(spec("b: {task: token-classification, model: m}"))
    for moment in itertools.count():
        write(old, out := tmp_path / str(moment))
        seen = itertools.count()

        def interrupt(seen=seen, moment=moment):
            if next(seen) == moment:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            after_each_change(patch, interrupt)
            try:
                write(new, out)
                break
            except KeyboardInterrupt:
                assert contents(out) in (old, new)
        assert check_repository(out) == []
        write(new, out)
        assert contents(out) == new
    assert moment > 10
