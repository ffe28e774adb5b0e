"""The state of one model's form: builds the request, sends it, and draws the answer."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tritonpipe.console.call import InferenceCall
from tritonpipe.console.connection import ConnectionState
from tritonpipe.console.fields import Entry, Kind
from tritonpipe.console.inputs import inputs_from
from tritonpipe.console.markup import Html
from tritonpipe.console.model import ServedModel
from tritonpipe.console.snippets import FileStore
from tritonpipe.console.snippets.curl import curl_snippet
from tritonpipe.console.snippets.python import python_snippet
from tritonpipe.console.status import Status
from tritonpipe.console.views import AUTO, draw
from tritonpipe.console.views.boxes import read_boxes
from tritonpipe.console.views.scene import MISFIT, Scene
from tritonpipe.errors import TritonpipeError
from tritonpipe.vision.coco import COCO80, COCO91

CLASS_NAMES = {"none": (), "COCO, 80 classes": COCO80, "COCO, 91 ids": COCO91}
_DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class Controls:
    """The form's settings other than the model's inputs."""

    view: str = AUTO
    score_threshold: float = 0
    iou_threshold: float = _DEFAULT_THRESHOLD
    classes: Sequence[str] = ()
    names: str = "none"
    """A key of `CLASS_NAMES`, or names with commas."""


class FormState:
    def __init__(self, model: ServedModel, file_store: FileStore) -> None:
        self.model = model
        self.start = _starting_controls(model)
        self.status = Status("Fill in the form and run it, or load an example.")
        self.curl = self.python = ""
        self.scene: Scene | None = None
        self.labels: set[str] = set()
        """The labels of the boxes seen so far, which the class filter offers."""
        self._shelf = file_store
        self._moved: set[str] = set()
        self._sent: dict[str, str] | None = None
        """The parameters of the last run."""

    def needs_rerun(self, controls: Controls) -> bool:
        """Whether these controls ask the server for something other than the last run did."""
        return self._sent is not None and self._sent != self._parameters(controls)

    def run(
        self, connection: ConnectionState, entries: Sequence[Entry], controls: Controls
    ) -> None:
        self.scene, self.curl, self.python = None, "", ""
        self._sent = parameters = self._parameters(controls)
        try:
            inputs = inputs_from(self.model.inputs, entries)
            call = InferenceCall(
                connection.target,
                self.model,
                inputs,
                parameters,
                connection.catalogue.binary,
            )
            self.curl = curl_snippet(call, self._shelf)
            self.python = python_snippet(call, self._shelf)
            answer = call.send()
        except TritonpipeError as error:
            self.status = Status.failure(error)
            return
        pictures = (picture for given in inputs if (picture := given.picture()) is not None)
        texts = (given.entry.text for given in inputs if given.entry.kind is Kind.TEXT)
        self.scene = Scene(answer.outputs, next(pictures, None), next(texts, ""), self.model.task)
        self.status = Status.done(answer.seconds)

    def drawing(self, controls: Controls) -> Html:
        """Draw the last answer. Changing the view needs no new request."""
        if self.scene is None:
            return Html()
        names = CLASS_NAMES.get(controls.names)
        if names is None:
            names = tuple(name.strip() for name in re.split(r"[,\n]", controls.names))
        scene = replace(self.scene, names=names)
        if not self.model.our_detector:  # Other detectors take no parameters, so filter here.
            scene = replace(scene, score_threshold=controls.score_threshold)
        if "classes" not in self._parameters(controls):
            scene = replace(scene, classes=controls.classes)
        with suppress(*MISFIT):
            self.labels |= {found.label for found in read_boxes(scene) or ()}
        return draw(scene, controls.view)

    def _parameters(self, controls: Controls) -> dict[str, str]:
        """The request's parameters. An unmoved slider sends none, to keep per-class thresholds."""
        if not self.model.our_detector:
            return {}
        sliders = ("score_threshold", "iou_threshold")
        self._moved |= {n for n in sliders if getattr(controls, n) != getattr(self.start, n)}
        parameters = {name: str(getattr(controls, name)) for name in sliders if name in self._moved}
        # FastDeploy's ids are not those that the server's filter knows.
        if controls.classes and not self.model.fastdeploy_detector:
            parameters["classes"] = ",".join(controls.classes)
        return parameters


def _starting_controls(model: ServedModel) -> Controls:
    start = Controls(score_threshold=_DEFAULT_THRESHOLD if model.our_detector else 0)
    if model.score_threshold is not None:
        start = replace(start, score_threshold=model.score_threshold)
    if model.iou_threshold is not None:
        start = replace(start, iou_threshold=model.iou_threshold)
    return replace(start, names="COCO, 80 classes") if model.fastdeploy_detector else start
