"""The client and the commands that are built on it."""

import json
import shutil

import numpy as np
import pytest

from tests.support.pictures import CAT, COFFEE, encoded, rgb
from tests.support.server import tritonpipe
from tritonpipe import Client, InvalidInput, ServerError, Unavailable
from tritonpipe.server.addresses import ANY_FREE_PORTS


@pytest.fixture(params=["http", "grpc"])
def client(server, request):
    with Client(f"{request.param}://{getattr(server, request.param)}") as connection:
        yield connection


def test_a_path_bytes_and_pixels_give_the_same_detections(client):
    forms = (CAT, str(CAT), CAT.read_bytes(), rgb(CAT))
    [found] = {client.detect(form, model="quick", classes=["cat", 18]) for form in forms}
    assert (found.width, found.height, found.detections[0].label) == (451, 300, "cat")


def test_many_texts_come_back_in_order_with_each_error_in_its_place(client):
    good, bad, pair = client.classify_many(["Superb!", "\udcff", ("Well.", "It is dire.")])
    assert (good.label, pair.label) == ("POSITIVE", "NEGATIVE")
    assert isinstance(bad, InvalidInput)
    assert str(bad) == "TEXT[0]: invalid UTF-8 at byte 0"


def test_the_client_lists_models_and_names_an_unknown_one(client):
    assert client.ready()
    assert {"objects", "objects_pixels", "sentiment", "analyze"} < set(client.models())
    with pytest.raises(ServerError, match="nope"):
        client.classify("text", model="nope")


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_no_server_is_unavailable(scheme):
    with Client(f"{scheme}://127.0.0.1:{ANY_FREE_PORTS.reserved().http}") as client:
        assert not client.ready()
        with pytest.raises(Unavailable, match="no answer from"):
            client.classify("text")


def test_a_file_in_a_plain_numpy_array_keeps_its_trailing_zeros(client):
    black = encoded(np.zeros((8, 12, 3), np.uint8), "BMP")
    reply = client.infer("quick", {"IMAGE": np.array([[black]])})
    assert json.loads(reply["DETECTIONS"][0, 0])["width"] == 12
    with pytest.raises(InvalidInput, match="dtype=object"):
        client.infer("quick", {"IMAGE": np.array([[black], [CAT.read_bytes()]])})


def test_the_preprocess_stage_tells_its_framing_only_on_request(client):
    pixels = {"PIXELS": rgb(CAT)[None]}
    client.infer("quick_detector", client.infer("quick_preprocess", pixels))
    [[[said]]] = client.infer("quick_preprocess", pixels, outputs=["tritonpipe.framing"]).values()
    assert json.loads(said)["resize"] == "shortest-side"


def test_a_grpc_url_may_name_the_pipeline(server):
    with Client(f"grpc://{server.grpc}/quick") as client:
        assert client.detect(CAT) == client.detect(CAT, model="quick")
        assert client.classify("Superb!", model="sentiment").label == "POSITIVE"
    done = tritonpipe("detect", CAT, "--url", f"grpc://{server.grpc}/quik")
    assert (done.returncode, 'did you mean "quick"' in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("wrong", "right"), [("http", "grpc"), ("grpc", "http"), ("https", "http"), ("https", "grpc")]
)
def test_the_wrong_scheme_for_a_port_is_told_the_right_one(server, wrong, right):
    address = getattr(server, right)
    with Client(f"{wrong}://{address}", retry_for=0) as client, pytest.raises(Unavailable) as error:
        client.classify("text")
    assert str(error.value).endswith(f"; use {right}://{address}")
    assert str(error.value).isprintable()


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_detect_goes_on_past_a_bad_file_and_annotates_the_rest(server, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a broken.JPG").write_text("<html>")
    shutil.copy(CAT, tmp_path / "in" / "cat.png")
    arguments = ("in", "gone.png", "--out=out", "--json", "--top-k=1", "--model=quick")
    done = tritonpipe("detect", *arguments, "--url", server.url, cwd=tmp_path)
    broken, cat, gone = json_lines(done)
    assert done.returncode == 1
    assert "not an image" in broken["error"]
    assert "No such file" in gone["error"]
    assert (cat["file"], [item["label"] for item in cat["detections"]]) == ("in/cat.png", ["cat"])
    changed = np.any(rgb(tmp_path / "out" / "cat.png") != rgb(CAT), axis=2)
    assert 0.005 < changed.mean() < 0.1


def test_detect_prints_a_table(server):
    done = tritonpipe("detect", COFFEE, "--model=quick", "--url", f"grpc://{server.grpc}")
    assert (done.returncode, done.stderr) == (0, "")
    assert "600x400" in done.stdout
    assert " cup " in done.stdout


def test_classify_reads_arguments_a_file_and_stdin(server, tmp_path):
    lines = "\ufeff[bold]Lovely\r\n\r\nDreadful".encode()
    (tmp_path / "texts.txt").write_bytes(lines)
    for arguments in (["[bold]Lovely", "Dreadful"], ["--file", tmp_path / "texts.txt"], []):
        done = tritonpipe("classify", *arguments, "--url", server.url, input=lines)
        words = [line.split()[::2] for line in done.stdout.splitlines()]
        assert words == [["POSITIVE", "[bold]Lovely"], ["NEGATIVE", "Dreadful"]]


def test_classify_goes_on_past_a_bad_line(server):
    done = tritonpipe("classify", "--json", "--url", server.url, input=b"caf\xe9\nGreat\n")
    bad, good = json_lines(done)
    assert (done.returncode, good["labels"][0]["label"]) == (1, "POSITIVE")
    assert "invalid UTF-8" in bad["error"]


def test_eval_counts_a_confusion_matrix(server, tmp_path):
    rows = ["text,label", "Wonderful,1", "Delightful,Positive", "Horrible,0", "Terrible,POSITIVE"]
    (tmp_path / "dev.csv").write_text("\n".join(rows))
    [scores] = json_lines(
        tritonpipe("eval", "--file=dev.csv", "--json", "--url", server.url, cwd=tmp_path)
    )
    assert (scores["accuracy"], scores["confusion"]) == (0.75, [[1, 0], [1, 2]])
    assert scores["labels"] == ["NEGATIVE", "POSITIVE"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["detect", CAT, "--model=quik"], 1, 'did you mean "quick"'),
        (["detect", CAT, "--score-threshold=2"], 2, "score-threshold"),
        (["classify", "--file=gone.txt"], 1, "gone.txt: No such file"),
        (["eval"], 2, "--annotations"),
    ],
)
def test_a_mistake_gets_a_message_and_a_status(server, arguments, status, message):
    done = tritonpipe(*arguments, "--url", server.url)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_eval_of_a_detector_asks_for_annotations(server, tmp_path):
    (tmp_path / "cat.jpg").write_bytes(CAT.read_bytes())
    done = tritonpipe("eval", "--images", tmp_path, "--model=objects", "--url", server.url)
    assert (done.returncode, "give --annotations" in done.stderr) == (2, True)
