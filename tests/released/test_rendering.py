"""Today's `render` and `check`, on the released spec and repository."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import yaml
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from tests.support.server import tritonpipe

RELEASED = Path(__file__).parent / "abc1beb"
REPOSITORY = "model_repository"
SPEC = yaml.safe_load((RELEASED / "pipelines.yaml").read_text())["pipelines"]
# The models and tensors that the release's docs offer to clients.
PUBLIC_MODELS = [
    *SPEC,
    *("yolov5", "ppdet", "parsed_raw", "objects_measure", "sentiment_clean"),
    *(f"{p}_{m}" for p in ("objects", "parsed") for m in ("pixels", "detector", "postprocess")),
    *(f"{pipeline}_classifier" for pipeline in ("sentiment", "people", "gaps")),
]
PRIVATE_TENSORS = {"wanted", "filler_ids", "filler_scores"}


def config(project, model):
    text = (project / REPOSITORY / model / "config.pbtxt").read_text()
    return text_format.Parse(text, ModelConfig())


def files(project):
    root = project / REPOSITORY
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def assert_valid(project):
    report = json.loads(tritonpipe("check", "--json", cwd=project).stdout)
    assert report["problems"] == []


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    """The released spec, rendered afresh."""
    project = tmp_path_factory.mktemp("rendered") / "project"
    shutil.copytree(RELEASED, project, ignore=shutil.ignore_patterns(REPOSITORY))
    done = tritonpipe("render", cwd=project)
    assert done.returncode == 0, done.stderr
    return project


def test_the_fixture_is_as_the_release_rendered_it():
    """A rename across the whole tree would otherwise change the fixture along with the code."""
    stored = files(RELEASED)
    manifest = json.loads(stored.pop(".tritonpipe.json"))["files"]
    hashes = {path: hashlib.sha256(data).hexdigest()[:16] for path, data in stored.items()}
    assert hashes == manifest


def test_the_released_repository_passes_check():
    assert_valid(RELEASED)


def test_the_released_spec_renders_to_a_repository_that_passes_check(rendered):
    assert_valid(rendered)


@pytest.mark.parametrize("model", PUBLIC_MODELS)
def test_a_public_model_keeps_its_tensors(rendered, model):
    def public(tensors):
        return {t.name: (t.data_type, [*t.dims]) for t in tensors if t.name not in PRIVATE_TENSORS}

    def required(tensors):
        return {tensor.name for tensor in tensors if not tensor.optional}

    old, new = config(RELEASED, model), config(rendered, model)
    assert public(old.output).items() <= public(new.output).items()
    assert bool(new.max_batch_size) == bool(old.max_batch_size)
    assert new.max_batch_size >= old.max_batch_size
    if not model.endswith("_detector"):  # A detector's inputs are private.
        assert public(old.input).items() <= public(new.input).items()
        assert required(new.input) <= required(old.input)


@pytest.mark.parametrize("pipeline", ["parsed", "people"])
def test_the_keys_of_the_released_spec_still_reach_the_stages(rendered, pipeline):
    def settings(project):
        return {
            (key, value.string_value)
            for stage in (project / REPOSITORY).glob(f"{pipeline}_*")
            for key, value in config(project, stage.name).parameters.items()
            if key in SPEC[pipeline] and value.string_value != "auto"
        }

    assert settings(rendered) >= settings(RELEASED) != set()


def test_render_upgrades_the_released_repository_without_force(rendered, tmp_path):
    project = shutil.copytree(RELEASED, tmp_path / "project")
    done = tritonpipe("render", cwd=project)
    assert done.returncode == 0, done.stderr
    assert files(project) == files(rendered)


def test_render_keeps_a_hand_edit_in_the_released_repository(tmp_path):
    project = shutil.copytree(RELEASED, tmp_path / "project")
    path = project / REPOSITORY / "objects_postprocess" / "config.pbtxt"
    path.write_text(path.read_text().replace('"0.5"', '"0.8"'))
    edited = files(project)
    done = tritonpipe("render", cwd=project)
    assert done.returncode == 1 and "--force" in done.stderr
    assert files(project) == edited
