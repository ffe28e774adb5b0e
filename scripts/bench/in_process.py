"""The contenders that need no server. Each runs in a process of its own, with its own settings."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tritonpipe.bench.load import Timing, with_clients
from works import Work

Run = Callable[[Sequence[int]], object]
"""Works on the items with these numbers."""

_run: list[Run] = []


def start(make: Callable[..., Run], *arguments: Any) -> None:
    _run.append(make(*arguments))


def timed(numbers: Sequence[int], batch: int) -> Timing:
    """Each item counts as a request that took as long as its batch."""
    batches = [numbers[first : first + batch] for first in range(0, len(numbers), batch)]
    timing = with_clients(lambda index: _run[0](batches[index]), 1, requests=len(batches))
    each = [time for time, items in zip(timing.latencies, batches, strict=True) for _ in items]
    return Timing(timing.seconds, each, timing.errors, client_seconds=0)


def transformers_pipeline(work: Work, data: Path, device: str) -> Run:
    import transformers
    from PIL import Image

    items = work.items(data)
    task = "text-classification" if work.text else "object-detection"
    pipeline = transformers.pipeline(task, work.model, device=device)
    if work.text:
        return lambda numbers: pipeline([items[n] for n in numbers], batch_size=len(numbers))
    return lambda numbers: [pipeline(Image.open(io.BytesIO(items[n]))) for n in numbers]


def bare_network(work: Work, data: Path, device: str) -> Run:
    """Our network alone, on token ids or pixels that are ready. No decoding, head or NMS."""
    from tritonpipe.contract.devices import DeviceRequest
    from tritonpipe.machine import cores
    from tritonpipe.networks.runtime import claim_device

    place = claim_device(DeviceRequest("cuda", 0) if device == "cuda" else DeviceRequest(), cores())
    return (_bare_text if work.text else _bare_detector)(work, data, place)


def _bare_text(work: Work, data: Path, device: Any) -> Run:
    import transformers

    from tritonpipe.contract.settings import ClassifierSettings
    from tritonpipe.networks.text_runner import load_text_runner
    from tritonpipe.text.rows import TokenRow

    runner = load_text_runner(ClassifierSettings(model=work.model), data, device)
    encoded = transformers.AutoTokenizer.from_pretrained(work.model)(work.items(data))["input_ids"]
    rows = [TokenRow(np.array(ids), np.ones(len(ids), np.int64)) for ids in encoded]
    return lambda numbers: runner.logits([rows[n] for n in numbers])


def _bare_detector(work: Work, data: Path, device: Any) -> Run:
    import torch

    from tritonpipe.contract.settings import DetectorNetwork
    from tritonpipe.models.detectors import describe_detector
    from tritonpipe.networks.canvas import resize
    from tritonpipe.networks.loaders import load_runner
    from tritonpipe.vision.decode import EncodedImage
    from tritonpipe.vision.framing import Picture

    settings = DetectorNetwork(model=work.model)
    card = describe_detector(settings, data, weights=True)
    runner = load_runner(card, settings, data, device)
    pictures = []
    for file in work.items(data):
        picture = EncodedImage(file).decode()
        size = card.framing.place(picture.source).resized
        pixels = resize(torch.tensor(picture.pixels), size, card.framing.antialias)
        pictures.append(Picture(pixels.numpy(), picture.source))

    def run(numbers: Sequence[int]) -> None:
        for forward_pass in runner.run([pictures[n] for n in numbers]):
            forward_pass.outputs[card.outputs[1]].cpu()  # Waits for a GPU to finish.

    return run
