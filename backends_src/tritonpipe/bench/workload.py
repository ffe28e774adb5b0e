"""Real photos and sentences, as requests for whichever inputs a pipeline has."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tritonpipe.bench.load import Call
from tritonpipe.client.client import Client
from tritonpipe.client.inputs import cell
from tritonpipe.contract import tensors as t
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.samples import SENTENCES, sample_photos
from tritonpipe.tasks.text import text_tasks
from tritonpipe.vision.decode import EncodedImage

INPUTS = {tensor.name for tensor in (t.IMAGE, t.PIXELS, t.FASTDEPLOY_INPUT, *t.TEXTS)}
_MOST_PHOTOS = 256  # They are held in memory, so that the disk is not measured.


def workload(
    client: Client, model: str, photos: Sequence[Path], texts: Sequence[tuple[str, str]]
) -> Call:
    """A call that goes round the photos and the texts; with none, round the built-in samples."""
    metadata = client.metadata(model)
    names = [entry["name"] for entry in metadata["inputs"]]
    # A client reads the JSON or the typed outputs, not both.
    wanted = [
        o["name"] for o in metadata["outputs"] if o["name"] in (t.DETECTIONS.name, t.RESULT.name)
    ]
    pictures = {
        name: [_picture(name, path) for path in (photos or sample_photos())[:_MOST_PHOTOS]]
        for name in names
        if name not in (t.TEXT.name, t.TEXT_PAIR.name)
    }

    def calling(pairs: Sequence[tuple[str, str]]) -> Call:
        columns = dict(pictures)
        for tensor, column in zip(t.TEXTS, zip(*pairs, strict=True), strict=True):
            if tensor.name in names and (any(column) or not tensor.optional):
                columns[tensor.name] = [
                    cell(text.encode(errors="surrogatepass")) for text in column
                ]

        def call(number: int) -> object:
            inputs = {name: items[number % len(items)] for name, items in columns.items()}
            return client.infer(model, inputs, outputs=wanted)

        call(0)  # Better to fail now, with the cause, than to count errors.
        return call

    for template in () if texts else _sample_templates(client, model):
        with suppress(InvalidInput):
            return calling([(template.format(sentence), "") for sentence in SENTENCES])
    return calling(texts or [(sentence, "") for sentence in SENTENCES])


def _sample_templates(client: Client, model: str) -> Sequence[str]:
    """Those of the pipeline's text task, which its last stage is named after."""
    served = client.models()
    tasks = (task for task in text_tasks().values() if f"{model}_{task.answers}" in served)
    return next((task.sample_templates for task in tasks), ())


def _picture(name: str, path: Path) -> Array:
    if name == t.IMAGE.name:
        return cell(path.read_bytes())
    with blame(str(path)):
        return EncodedImage(path.read_bytes()).decode().pixels[None]
