"""The state of one model's form: builds the request, sends it, and draws the answer."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from tritonpipe.console.call import Answer, InferenceCall
from tritonpipe.console.cancellation import LatestRequest
from tritonpipe.console.connection import ConnectionState
from tritonpipe.console.fields import Entry, Kind
from tritonpipe.console.inputs import Input, inputs_from, paired
from tritonpipe.console.markup import Html, joined, note
from tritonpipe.console.model import ServedModel
from tritonpipe.console.options import LONG_TEXT, options_of
from tritonpipe.console.snippets import FileStore
from tritonpipe.console.snippets.curl import curl_snippet
from tritonpipe.console.snippets.python import python_snippet
from tritonpipe.console.status import CANCELLED, Status
from tritonpipe.console.views import AUTO, draw
from tritonpipe.console.views.boxes import read_boxes
from tritonpipe.console.views.scene import MISFIT, Scene
from tritonpipe.contract import tensors as t
from tritonpipe.errors import TritonpipeError
from tritonpipe.vision.coco import COCO80, COCO91
from tritonpipe.vision.labels import LabelMap

CLASS_NAMES = {"none": (), "COCO, 80 classes": COCO80, "COCO, 91 ids": COCO91}
RUNNING = Status("Running…")
_IDLE = Status("Fill in the form and run it, or load an example.")
_FILTERED_HERE = "This model takes no such filter, so the calls below also give the hidden boxes."


@dataclass(frozen=True)
class Controls:
    """The form's settings other than the model's inputs."""

    view: str = AUTO
    score_threshold: float | None = None
    """None leaves it to the pipeline, whose own value the console does not know."""
    iou_threshold: float | None = None
    classes: Sequence[str] = ()
    names: str = "none"
    """A key of `CLASS_NAMES`, or names with commas."""
    options: Mapping[str, str] = field(default_factory=dict)


class FormState:
    def __init__(self, model: ServedModel, file_store: FileStore) -> None:
        self.model = model
        self.options = options_of(model)
        self.start = Controls(
            score_threshold=model.score_threshold if model.our_detector else 0,
            iou_threshold=model.settled.iou_threshold,
            names="COCO, 80 classes" if model.fastdeploy_detector else "none",
        )
        self.labels = set(model.settled.class_names or ())
        """The labels known so far, which the class filter offers."""
        self._file_store = file_store
        self._requests = LatestRequest()
        self.clear()

    def clear(self) -> None:
        """Forget the last run, and end it if it is still going."""
        self._requests.cancel()
        self.status = _IDLE
        self.curl = self.python = ""
        self.scene: Scene | None = None
        self._sent: dict[str, str] | None = None
        """The parameters of the last run."""

    def cancel(self) -> None:
        if self.status is RUNNING:
            self.clear()
            self.status = CANCELLED

    def needs_rerun(self, controls: Controls) -> bool:
        """Whether these controls ask the server for something other than the last run did."""
        return self._sent is not None and self._sent != self._parameters(controls)

    def run(
        self, connection: ConnectionState, entries: Sequence[Entry], controls: Controls
    ) -> bool:
        """Returns False, and keeps nothing, if it was cancelled or a later run took its place."""
        cancellation = self._requests.start()
        self.status, self._sent = RUNNING, (parameters := self._parameters(controls))
        scene, curl, python = None, "", ""
        try:
            inputs = inputs_from(self.model.inputs, entries)
            if self.model.ranks:
                inputs = paired(*inputs)
            binary = connection.catalogue.binary
            call = InferenceCall(connection.target, self.model, inputs, parameters, binary)
            curl = curl_snippet(call, self._file_store)
            python = python_snippet(call, self._file_store)
            answer = call.send(cancellation)
            scene, status = self._scene(inputs, answer), Status.done(answer.seconds)
        except TritonpipeError as error:
            status = Status.failure(error)
        if cancellation.requested:
            return False
        self.scene, self.curl, self.python, self.status = scene, curl, python, status
        return True

    def drawing(self, controls: Controls) -> Html:
        """Draw the last answer. Changing the view needs no new request."""
        if (scene := self.scene) is None:
            return Html()
        scene = replace(scene, names=self._names(controls))
        if not self.model.our_detector:  # Other detectors take no parameters, so filter here.
            scene = replace(scene, score_threshold=controls.score_threshold or 0)
        if not self.model.filters_classes:
            scene = replace(scene, classes=controls.classes)
        with suppress(*MISFIT):
            self.labels |= {found.label for found in read_boxes(scene) or ()}
        filtered = scene.score_threshold or scene.classes
        return joined([draw(scene, controls.view), note(_FILTERED_HERE) if filtered else ""])

    def _scene(self, inputs: Sequence[Input], answer: Answer) -> Scene:
        pictures = (picture for given in inputs if (picture := given.picture()) is not None)
        texts = {i.tensor.name: i.array.ravel() for i in inputs if i.entry.kind is Kind.TEXT}
        return Scene(
            answer.outputs,
            next(pictures, None),
            next((lines[0] for lines in texts.values()), ""),
            self.model.task,
            pairs=tuple(texts.get(t.TEXT_PAIR.name, ())),
            offers_windows=any(option.name == LONG_TEXT for option in self.options),
        )

    def _names(self, controls: Controls) -> Sequence[str]:
        typed = tuple(name.strip() for name in re.split(r"[,\n]", controls.names))
        return self.model.settled.class_names or CLASS_NAMES.get(controls.names, typed)

    def _parameters(self, controls: Controls) -> dict[str, str]:
        """A control at its start sends nothing, which keeps the pipeline's thresholds by class."""
        parameters: dict[str, str] = {}
        for option in self.options:
            parameters |= option.parameter(controls.options)
        for name in ("score_threshold", "iou_threshold") if self.model.our_detector else ():
            if (value := getattr(controls, name)) not in (None, getattr(self.start, name)):
                parameters[name] = str(value)
        if controls.classes and self.model.filters_classes:
            parameters["classes"] = ",".join(self._class(c, controls) for c in controls.classes)
        return parameters

    def _class(self, chosen: str, controls: Controls) -> str:
        """As the server's filter knows it, whose ids are not those in FastDeploy's JSON."""
        if self.model.fastdeploy_detector:
            with suppress(TritonpipeError, IndexError):  # The server names an unknown class.
                class_id = LabelMap(self._names(controls)).find(chosen)[0]
                return LabelMap(self.model.settled.class_names).name(class_id)
        return chosen
