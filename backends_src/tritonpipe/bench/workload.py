"""Real photos and sentences, as requests for whichever inputs a pipeline has."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tritonpipe.bench.load import Call
from tritonpipe.client.client import Client
from tritonpipe.client.inputs import cell
from tritonpipe.client.results import ServedPipeline
from tritonpipe.contract import tensors as t
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, ServerError, blame
from tritonpipe.samples import SENTENCES, sample_photos
from tritonpipe.tasks.text import TextTask, text_tasks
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

    task = _text_task(client, model)

    def calling(pairs: Sequence[tuple[str, str]], options: Mapping[str, str]) -> Call:
        columns = dict(pictures)
        for tensor, column in zip(task.inputs(), zip(*pairs, strict=True), strict=True):
            if tensor.name in names and (any(column) or not tensor.optional):
                columns[tensor.name] = [
                    cell(text.encode(errors="surrogatepass")) for text in column
                ]

        def call(number: int) -> object:
            inputs = {name: items[number % len(items)] for name, items in columns.items()}
            return client.infer(model, inputs, options, outputs=wanted)

        call(0)  # Better to fail now, with the cause, than to count errors.
        return call

    if not texts and task.needs_pair:
        texts = list(zip(task.examples, task.example_pairs, strict=True))
    for template in task.sample_templates:
        with suppress(InvalidInput):
            return calling(texts or [(template.format(text), "") for text in SENTENCES], {})
    return calling(texts or [(text, "") for text in SENTENCES], task.example_options)


def _text_task(client: Client, model: str) -> type[TextTask]:
    """That of the pipeline, or else their base class."""
    with suppress(ServerError):  # A gateway may not pass Triton's own route.
        task = ServedPipeline.from_config(client.config(model)).task
        if task and issubclass(task, TextTask):
            return task
    # Release 0.1 states no task, but names the last stage after it.
    served = client.models()
    tasks = (task for task in text_tasks().values() if f"{model}_{task.answers}" in served)
    return next(tasks, TextTask)


def _picture(name: str, path: Path) -> Array:
    if name == t.IMAGE.name:
        return cell(path.read_bytes())
    with blame(str(path)):
        return EncodedImage(path.read_bytes()).decode().pixels[None]
