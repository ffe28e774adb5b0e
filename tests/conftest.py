from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the test data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def photos(data):
    return sorted((data / "coco" / "images").glob("*.jpg"))


@pytest.fixture(scope="session")
def sst2(data):
    """Sentences, each with 1 for positive or 0 for negative."""
    rows = [line.split("\t") for line in (data / "sst2" / "dev.tsv").read_text().splitlines()[1:]]
    return [(sentence, int(label)) for sentence, label in rows]


@pytest.fixture(scope="session")
def ssd_file(data):
    return data / "ssd" / "ssd_mobilenet_v1.tflite"
