"""What `serve --docker` shows the container of the user's project."""

import pytest
import yaml

from tritonpipe.repository.render import render
from tritonpipe.repository.spec_file import load_spec
from tritonpipe.repository.writing import write
from tritonpipe.server.mounts import weight_mounts

FILES = """.env notes.txt yolo.onnx yolo.onnx.data yolo2.onnx ssd.pth runs/3/best.onnx
    bert/config.json bert/model.safetensors ../outside.onnx"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delenv("TRITONPIPE_MODELS", raising=False)
    folder = tmp_path / "project"
    for name in FILES.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def mounts(project, **keys):
    spec = project / "pipelines.yaml"
    spec.write_text(yaml.safe_dump({"pipelines": {"p": {"task": "detection", **keys}}}))
    write(render(load_spec(spec)), project / "model_repository")
    return weight_mounts(project / "model_repository", project)


@pytest.mark.parametrize(
    ("keys", "entries"),
    [
        ({"model": "facebook/detr-resnet-50"}, []),
        ({"model": "yolo.onnx"}, ["yolo.onnx", "yolo.onnx.data"]),
        ({"model": "./runs/3/best.onnx"}, ["runs"]),
        ({"model": "torchvision:ssd300_vgg16", "weights": "ssd.pth"}, ["ssd.pth"]),
        ({"model": "bert", "task": "text-classification"}, ["bert"]),
        ({"model": "missing.onnx"}, []),
        ({"model": "../outside.onnx"}, []),
    ],
)
def test_only_what_the_spec_names_is_mounted(project, keys, entries):
    assert mounts(project, **keys) == {f"/models/{entry}": project / entry for entry in entries}


def test_a_project_that_is_itself_the_model_keeps_its_hidden_files(project):
    (project / "bert" / ".env").touch()
    found = mounts(project / "bert", model="./", task="text-classification")
    assert {"/models/config.json", "/models/model.safetensors"} <= found.keys()
    assert not {"/models", "/models/.env"} & found.keys()


def test_a_link_can_be_followed_in_the_container(project):
    (project / "bert" / "latest.onnx").symlink_to("../runs/3/best.onnx")
    assert mounts(project, model="bert/latest.onnx").keys() == {"/models/bert", "/models/runs"}
    (project / "far.onnx").symlink_to("../outside.onnx")
    assert mounts(project, model="far.onnx") == {
        "/models/far.onnx": project.parent / "outside.onnx"
    }


def test_a_folder_that_the_user_chose_is_mounted_whole(project, monkeypatch):
    monkeypatch.setenv("TRITONPIPE_MODELS", str(project))
    assert mounts(project, model="yolo.onnx") == {"/models": project}
