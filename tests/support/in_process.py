"""A pipeline's stages, chained in the test's own process."""

import contextlib
import io
import json
from unittest import mock

import yaml

from tritonpipe.errors import ModelError
from tritonpipe.models import signature
from tritonpipe.networks import probe
from tritonpipe.tasks import TASKS
from tritonpipe.testing import load_stage


def _probe_here(arguments):
    """Saves the seconds that a child process needs to import torch."""
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            probe.main(*arguments)
    except SystemExit as stop:
        raise ModelError(str(stop)) from None
    return printed.getvalue()


def probe_ahead(repository):
    """Fills the cache of signatures, so that a server starts no child process for each network."""
    with mock.patch.object(signature, "_probe", _probe_here):
        for stage in repository.glob("*_preprocess"):
            load_stage(stage.name, repository)


def load_stages(folder, stages, **keys):
    spec = folder / "pipelines.yaml"
    spec.write_text(yaml.safe_dump({"pipelines": {"it": {"task": "detection", **keys}}}))
    with (
        mock.patch.object(signature, "_probe", _probe_here),
        mock.patch.object(signature, "cache_folder", lambda: folder / "cache"),
    ):
        return [load_stage(f"it_{stage}", spec) for stage in stages]


class Pipeline:
    """Call it with image files, for each one's result as JSON."""

    def __init__(self, folder, model, **keys):
        self.preprocess, self.detector, self.postprocess = load_stages(
            folder, ["preprocess", "detector", "postprocess"], model=str(model), **keys
        )

    def __call__(self, *images, **parameters):
        pictures = self.preprocess(IMAGE=list(images))
        layers = self.detector(parameters, **pictures)
        results = self.postprocess(parameters, **layers, IMAGE_SIZE=pictures["IMAGE_SIZE"])
        return [json.loads(text) for [text] in results["DETECTIONS"]]


class TextPipeline:
    """Call it with texts or pairs, for each one's result as JSON."""

    def __init__(self, folder, task, model, **keys):
        spec = folder / "pipelines.yaml"
        keys = {"task": task, "model": str(model), "precision": "fp32"} | keys
        spec.write_text(yaml.safe_dump({"pipelines": {"it": keys}}))
        names = ("tokenizer", TASKS[task].network, TASKS[task].answers)
        self.stages = [load_stage(f"it_{name}", spec) for name in names]

    def __call__(self, *items, **parameters):
        return [json.loads(text) for [text] in self.tensors(*items, **parameters)["RESULT"]]

    def tensors(self, *items, **parameters):
        columns = zip(*items, strict=True) if isinstance(items[0], tuple) else [items]
        tensors = dict(zip(("TEXT", "TEXT_PAIR"), columns, strict=False))
        for stage in self.stages:
            names = {tensor.name for tensor in stage._context.inputs} & tensors.keys()
            tensors |= stage(parameters, **{name: tensors[name] for name in names})
        return tensors
