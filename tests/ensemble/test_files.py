"""Tables in and out, through a real server. tests/cli has the details, against a stand-in."""

import csv
import json

from pycocotools.coco import COCO

from tests.support.pictures import CAT
from tests.support.server import tritonpipe


def test_tickets_come_back_with_their_ids(server, tmp_path):
    (tmp_path / "in.csv").write_text(f"id,body\n01,Superb!\n02,\n03,{'Dreadful. ' * 300}\n")
    arguments = ("--file=in.csv", "--text-column=body", "--out=out.csv", "--url", server.url)
    done = tritonpipe("classify", *arguments, cwd=tmp_path)
    rows = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert [(row["id"], row["label"], row["truncated"], row["error"]) for row in rows] == [
        ("01", "POSITIVE", "false", ""),
        ("02", "", "", "the text is empty"),
        ("03", "NEGATIVE", "true", ""),
    ]
    assert (done.returncode, "long_text" in done.stderr) == (1, True)


def test_pycocotools_loads_what_detect_writes(server, tmp_path):
    images, categories = [{"id": 5, "file_name": CAT.name}], [{"id": 2, "name": "cat"}]
    truth = {"info": {}, "images": images, "categories": categories}
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    arguments = ("--annotations=truth.json", "--out=found.json", "--model=quick", "--top-k=1")
    tritonpipe("detect", CAT, *arguments, "--url", server.url, cwd=tmp_path)
    [cat] = COCO(tmp_path / "truth.json").loadRes(str(tmp_path / "found.json")).anns.values()
    assert (cat["image_id"], cat["category_id"]) == (5, 2)
