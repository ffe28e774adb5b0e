"""Edits, a fault and a flood, on a spec with a real SSD and a real photo."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import yaml

from tests.support.kserve import column
from tests.support.pictures import CAT, encoded, noise
from tests.support.plain import stages_of, under_load
from tests.support.server import Server
from tritonpipe import Client, Unavailable

QUEUE = 16


@pytest.fixture(scope="module")
def folder(tmp_path_factory, ssd_file):
    folder = tmp_path_factory.mktemp("real")
    (folder / "ssd.tflite").symlink_to(ssd_file)
    (folder / "labels.txt").write_text(ssd_file.with_name("labels.txt").read_text())
    write_spec(folder)
    return folder


def write_spec(folder, **more):
    keys = {"task": "detection", "model": "ssd.tflite", "labels": "labels.txt", "max_queue": QUEUE}
    spec = {"pipelines": {"objects": keys | {"score_threshold": 0.1, "top_k": 1} | more}}
    (folder / "pipelines.yaml").write_text(yaml.safe_dump(spec))


@pytest.fixture(scope="module")
def server(folder):
    with Server("--spec", folder / "pipelines.yaml", "--watch") as running:
        yield running


@pytest.fixture(autouse=True)
def show_the_log_on_failure(server):
    mark = len(server.output)
    yield
    print(server.output[mark:])


def labels(client, _):
    return tuple(found.label for found in client.detect(CAT).detections)


def test_an_edit_of_the_spec_reloads_only_its_stage_and_a_broken_one_changes_nothing(
    server, folder
):
    before = stages_of(server)
    with under_load(server.urls, lambda *call: len(labels(*call)), 2, retry_for=0) as load:
        said = server.after(lambda: write_spec(folder, top_kk=3), "goes on serving")
        assert 'pipelines.yaml:9: unknown key "top_kk"' in said
        said = server.after(lambda: write_spec(folder, labels="gone.txt"), "goes on serving")
        assert "gone.txt" in said
        assert set(load.outcomes) == {1}
        server.after(lambda: write_spec(folder, top_k=2), r"Reloaded objects_postprocess\.")
        load.wait_for_every_client()
        server.after(lambda: write_spec(folder), r"Reloaded objects_postprocess\.")
    assert set(load.outcomes) == {1, 2}
    after = stages_of(server)
    assert all(after[name] == before[name] for name in ("objects_preprocess", "objects_detector"))


@pytest.mark.slow
def test_an_edit_of_a_file_that_the_spec_names_is_loaded(server, folder):
    path = folder / "labels.txt"
    with under_load(server.urls, labels, 2, retry_for=0) as load:
        renamed = path.read_text().replace("\ncat\n", "\nmoggy\n")
        said = server.after(lambda: path.write_text(renamed), "Reloaded .*\n")
    assert set(load.outcomes) == {("cat",), ("moggy",)}
    assert "preprocess" not in said
    assert "reloading-" not in said


def test_a_step_is_added_and_its_file_is_edited(server, folder):
    step = "def count(detections) -> int:\n    return len(detections.detections) * {}\n"
    after = [{"function": "step.py:count", "outputs": {"N": "INT32"}}]

    def counted(client, _):
        reply = client.infer("objects", {"IMAGE": column(CAT.read_bytes())})
        return reply["N"].item() if "N" in reply else None

    before = stages_of(server)["objects_detector"]
    (folder / "step.py").write_text(step.format(5))
    with under_load(server.urls, counted, 2, retry_for=0) as load:
        server.after(lambda: write_spec(folder, after=after), "Reloaded")
        load.wait_for_every_client()
        edit = partial((folder / "step.py").write_text, step.format(7))
        server.after(edit, r"Reloaded objects_count\.")
        load.wait_for_every_client()
        server.after(lambda: write_spec(folder), "Unloaded .*objects_count")
    assert set(load.outcomes) == {None, 5, 7}
    assert stages_of(server)["objects_detector"] == before


def test_the_network_is_killed_under_load_and_every_client_gets_its_own_answer(server):
    def own(client, number):
        width = 10 + number % 500
        return client.detect(encoded(noise(8, width))).width == width

    with under_load(server.urls, own, retry_for=300) as load:
        victim = stages_of(server)["objects_detector"]
        server.after(victim.kill, "(?s)objects_detector died.*ready again")
    assert set(load.outcomes) == {True}


@pytest.mark.parametrize("protocol", [0, 1], ids=["http", "grpc"])
def test_ten_times_the_queue_is_refused_as_unavailable_and_the_server_recovers(server, protocol):
    picture = CAT.read_bytes()

    def call(_):
        try:
            return len(client.detect(picture).detections)
        except Unavailable as error:
            return "full" if "queue size" in str(error) else str(error)

    mark = len(server.output)
    with Client(server.urls[protocol], retry_for=0) as client:
        with ThreadPoolExecutor(10 * QUEUE) as pool:
            assert Counter(pool.map(call, range(10 * QUEUE))).keys() == {1, "full"}
        assert call(None) == 1
    assert "Restarting" not in server.output[mark:]
