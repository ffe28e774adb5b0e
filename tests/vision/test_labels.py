import codecs

import pytest
from torchvision.models.detection import SSD300_VGG16_Weights

from tritonpipe.errors import InvalidInput
from tritonpipe.textfile import decode_text
from tritonpipe.vision.coco import COCO80, COCO91
from tritonpipe.vision.label_file import parse_labels
from tritonpipe.vision.labels import LabelMap


def test_coco_tables_match_torchvisions():
    assert list(COCO91[1:]) == SSD300_VGG16_Weights.COCO_V1.meta["categories"][1:]
    assert len(COCO80) == 80


@pytest.mark.parametrize(
    "saved",
    [
        "no\ncafé table\n007".encode(),
        codecs.BOM_UTF8 + "no\r\n\r\n café table \r\n007\r\n\r\n".encode(),
        "no\rcafé table\r007\r".encode("utf-16"),
        "no;café table;007\n".encode(),
        "0  no\n1: café table\n2,007\n".encode(),
        b'["no", "caf\\u00e9 table", "007"]',
        '{"1": "café table",\t"0": "no", "2": "007"}'.encode(),
        "nc: 3\nnames:\n  0: no\n  1: café table\n  2: 007\n".encode(),
        'item {\n id: 0\n name: \'no\'\n}\nitem { name: "/m/1" id: 1 display_name: "café table" }'
        "item { id: 2 name: '007' }".encode(),
    ],
)
def test_label_files_are_read_as_people_save_them(saved):
    assert parse_labels(decode_text(saved)) == ("no", "café table", "007")


def test_ids_in_a_label_file_keep_their_gaps():
    assert parse_labels("1 person\n3 car") == ("N/A", "person", "N/A", "car")


def test_names_that_start_with_a_number_are_not_ids():
    assert parse_labels("30 km/h\n50 km/h") == ("30 km/h", "50 km/h")


@pytest.mark.parametrize(
    ("saved", "cause"),
    [(b"\n\n", "no labels"), (b"a\ncaf\xe9", "line 2 is not valid UTF-8"), (b"0 a\n0 b", "twice")],
)
def test_a_bad_label_file_says_why(saved, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_labels(decode_text(saved))


def test_a_class_is_found_by_id_or_by_any_spelling():
    labels = LabelMap(COCO91)
    assert [labels.find(key) for key in ("17", "Cat", "potted_plant", "sofa")] == [
        [17],
        [17],
        [64],
        [63],
    ]
    with pytest.raises(InvalidInput, match='did you mean "person"'):
        labels.find("persn")
    with pytest.raises(InvalidInput, match="below 91"):
        labels.find("91")


def test_only_a_coco_table_maps_to_coco80():
    assert LabelMap(COCO91).coco80_ids()[17] == 15
    assert LabelMap(["cat", "dog"]).coco80_ids() is None
