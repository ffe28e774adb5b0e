import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as rle
from pycocotools.coco import COCO

PIXELS = np.asfortranarray(np.eye(6, 8, dtype=np.uint8))
MASK = {"size": [6, 8], "counts": rle.encode(PIXELS)["counts"].decode()}
CAT = {"label": "cat", "class_id": 15, "score": 0.75, "box": [1, 2, 4, 6]}
SOFA = {"label": "sofa", "class_id": 57, "score": 0.5, "box": [0, 0, 8, 6]}


def picture(name, *detections):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps(detections))


def annotations(names, **categories):
    images = [
        {"id": id_, "file_name": name, "width": 8, "height": 6} for name, id_ in names.items()
    ]
    listed = [{"id": id_, "name": name} for name, id_ in categories.items()]
    Path("truth.json").write_text(json.dumps({"info": {}, "images": images, "categories": listed}))


def test_a_csv_has_a_row_for_each_detection_and_loses_no_picture(run, written):
    picture("in/a.jpg", CAT, SOFA | {"attributes": {"make": {"label": "x", "score": 0.25}}})
    picture("in/b.jpg")
    assert run("detect", "in", "gone.jpg", "--out=results.csv").status == 1
    header, cat, sofa, empty, gone = written("results.csv")
    assert " ".join(header) == (
        "file image_width image_height label class_id score x1 y1 x2 y2 make_label make_score error"
    )
    assert cat == ["in/a.jpg", "8", "6", "cat", "15", "0.75", *"1246", "", "", ""]
    assert (sofa[10:], empty) == (["x", "0.25", ""], ["in/b.jpg", "8", "6", *[""] * 10])
    assert (gone[0], "No such file" in gone[-1]) == ("gone.jpg", True)
    run("detect", "in", "--out=results.jsonl")
    assert [len(row["detections"]) for row in written("results.jsonl")] == [2, 0]


def test_pycocotools_loads_results_with_the_annotations_ids(run, written):
    picture("in/x/a.jpg", CAT | {"mask": MASK}, CAT | {"label": "yeti"})
    picture("in/y/a.jpg", SOFA | {"mask": MASK})
    picture("in/unlisted.jpg", CAT)
    annotations({"x\\a.jpg": 40, "y/a.jpg": 7}, Cat=3, couch=9)
    done = run("detect", "in", "in/x/a.jpg", "--annotations=truth.json", "--out=found.json")
    assert (done.status, "unlisted.jpg" in done.stderr, "yeti" in done.stderr) == (1, True, True)
    found = COCO("truth.json").loadRes("found.json")
    cat, sofa = found.anns.values()
    assert (cat["image_id"], cat["category_id"], cat["bbox"]) == (40, 3, [1, 2, 3, 4])
    assert (sofa["image_id"], sofa["category_id"], sofa["score"]) == (7, 9, 0.5)
    np.testing.assert_array_equal(found.annToMask(cat), PIXELS)
    run("detect", "in/y", "--annotations=truth.json", "--out=found.csv")
    assert written("found.csv")[1][-3:] == ["7", "9", ""]


def test_a_detector_with_no_labels_is_not_matched_to_annotations(run):
    picture("a.jpg", CAT | {"label": "15"})
    annotations({"a.jpg": 1}, cat=15)
    Path("found.json").write_text("earlier")
    done = run("detect", "a.jpg", "--annotations=truth.json", "--out=found.json")
    assert (done.status, "set `labels`" in done.stderr) == (1, True)
    assert Path("found.json").read_text() == "earlier"


@pytest.mark.parametrize(("names", "ids"), [(["0139", "0042"], [139, 42]), (["7", "b"], [1, 2])])
def test_ids_without_annotations(run, names, ids):
    for name in names:
        picture(f"{name}.jpg", CAT)
    run("detect", *(f"{name}.jpg" for name in names), "--out=found.json")
    found = json.loads(Path("found.json").read_text())
    assert [(it["image_id"], it["category_id"]) for it in found] == [(id_, 15) for id_ in ids]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--annotations=truth.json", "--out=truth.json"], "would replace"),
        (["--annotations=truth.json", "--out=found.json"], "lists none of the pictures"),
        (["--annotations=a.jpg", "--out=found.json"], "not COCO annotations"),
        (["--annotations=truth.json"], "--out F.json"),
        (["--out=link.csv"], "would replace"),
        (["--out=link.jpg"], "overwrite the picture"),
        (["--out=nothing"], "not a folder"),
    ],
)
def test_detect_checks_its_output_first(run, stand_in, arguments, message):
    picture("a.jpg")
    annotations({"b.jpg": 1})
    for name in ("link.csv", "link.jpg"):
        Path(name).hardlink_to("a.jpg")
    done = run("detect", "a.jpg", *arguments)
    assert (done.status > 0, stand_in.requests) == (True, [])
    assert message in done.stderr


def test_a_table_of_pictures_keeps_its_columns(run, written):
    Path("a.jpg").write_text("tabby")
    Path("in.csv").write_text("sku,Path\n01,a.jpg\n02,")
    run("classify-image", "--file=in.csv", "--out=out.csv")
    assert written("out.csv") == [
        ["sku", "Path", "label", "score", "class_id", "error"],
        ["01", "a.jpg", "tabby", "0.5", "-1", ""],
        ["02", "", "", "", "", "the path is empty"],
    ]
    run("embed-image", "--file=in.csv", "--out=out.jsonl")
    assert written("out.jsonl")[0] == {"sku": "01", "Path": "a.jpg", "embedding": [5, 0.5]}


def test_an_npz_names_each_picture(run):
    Path("é.jpg").write_text("abc")
    done = run("embed-image", "gone.jpg", "é.jpg", "--out=out.npz")
    assert (done.status, done.stdout.split()[0]) == (1, "é.jpg")
    with np.load("out.npz") as saved:
        assert (saved["files"].tolist(), saved["embeddings"].tolist()) == (["é.jpg"], [[3, 0.5]])
    earlier = Path("out.npz").read_bytes()
    assert "not written" in run("embed-image", "gone.jpg", "--out=out.npz").stderr
    assert Path("out.npz").read_bytes() == earlier
