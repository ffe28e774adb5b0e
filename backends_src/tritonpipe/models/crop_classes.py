"""Finds the ids of the classes that a cascade's `classes` names."""

from collections.abc import Sequence
from pathlib import Path

from tritonpipe.contract.settings import LabelledModel
from tritonpipe.errors import InvalidInput
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.detectors import describe_detector, label_names
from tritonpipe.models.families import YOLOX
from tritonpipe.models.signature import find_signature
from tritonpipe.vision.label_file import BUILT_IN
from tritonpipe.vision.labels import LabelMap

_COCO = BUILT_IN["coco80"]
_BOX_AND_OBJECTNESS = 5


class CropClasses:
    def __init__(self, settings: LabelledModel, root: Path, folder: Path) -> None:
        """The path of a label file is relative to `folder`."""
        card = describe_detector(settings, root)
        names = label_names(settings, card, folder)
        self.assumes_coco = not names and _is_yolox_with_80_classes(card, settings)
        """YOLOX's exports carry no labels, and its own demo reads them as COCO's."""
        self._names = _COCO if self.assumes_coco else names

    def ids(self, names_or_ids: Sequence[str]) -> frozenset[int]:
        labels = LabelMap(self._names)
        try:
            return frozenset(found for wanted in names_or_ids for found in labels.find(wanted))
        except InvalidInput as error:
            advice = "" if self._names else "; the detector has no labels, so set labels or use ids"
            raise InvalidInput(f"{error}{advice}") from None


def _is_yolox_with_80_classes(card: DetectorCard, settings: LabelledModel) -> bool:
    if card.family.head != YOLOX.head:
        return False
    outputs = find_signature(card.source, settings).trials[0].outputs
    columns = _BOX_AND_OBJECTNESS + len(_COCO)
    return any(o.name in card.outputs and o.shape[-1:] == (columns,) for o in outputs)
