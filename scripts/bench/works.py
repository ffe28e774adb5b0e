"""The three pieces of work that everybody is measured on."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tritonpipe.files.texts import Columns, Example, read_table


@dataclass(frozen=True)
class Work:
    name: str
    title: str
    model: str
    """A hub id, or a file in the data folder."""
    clients: int
    """For throughput on a CPU."""
    crowd: int
    """Requests in a round, for throughput on a CPU."""
    alone: int
    """Requests in a round, for the latency of one client."""
    rounds: int
    """Many short turns, so that a machine's changes of speed fall on all alike."""
    batch: int
    """What the peers that batch are set to."""

    @property
    def text(self) -> bool:
        return self.name == "distilbert"

    def pipeline(self, data: Path) -> dict[str, str]:
        """Its entry in a spec."""
        if self.name == "ssd":
            files = {"model": data / self.model, "labels": data / "ssd" / "labels.txt"}
            return {"task": "detection"} | {key: str(path) for key, path in files.items()}
        return {"task": "text-classification" if self.text else "detection", "model": self.model}

    def items(self, data: Path) -> list[bytes] | list[str]:
        return [example.text for example in sentences(data)] if self.text else photos(data)


_SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
WORKS = {
    work.name: work
    for work in (
        Work("detr", "DETR-R50", "facebook/detr-resnet-50", 4, crowd=4, alone=2, rounds=4, batch=4),
        Work("distilbert", "DistilBERT", _SST2, 32, crowd=218, alone=20, rounds=16, batch=32),
        Work("ssd", "SSD-MobileNet", "ssd/ssd_mobilenet_v1.tflite", 8, 200, 10, rounds=16, batch=8),
    )
}


@cache
def photos(data: Path) -> list[bytes]:
    return [path.read_bytes() for path in sorted((data / "coco" / "images").glob("*.jpg"))]


@cache
def sentences(data: Path) -> list[Example]:
    return read_table(data / "sst2" / "dev.tsv", Columns(), labelled=True)
