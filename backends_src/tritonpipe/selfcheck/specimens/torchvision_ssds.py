"""torchvision's two SSDs."""

from functools import cached_property
from typing import Any, ClassVar

import torch
from PIL import Image
from torch import Tensor
from torchvision.models import detection
from torchvision.models.detection.image_list import ImageList
from torchvision.transforms.functional import to_tensor

from tritonpipe.models.sources import TORCHVISION
from tritonpipe.models.torchvision_zoo import ARCHITECTURES, download_target
from tritonpipe.selfcheck.findings import SCORE_THRESHOLD, ScoredItem
from tritonpipe.selfcheck.specimens.specimen import DetectorSpecimen, detections
from tritonpipe.selfcheck.specimens.weights import Spread, calibrate

_SPREADS: dict[str, Spread] = {
    r"classification_head\.module_list\.\d(\.1)?$": (0, 1.3),
    r"regression_head\.module_list\.\d(\.1)?$": (0, 1),
    r"\.fc[12]$": (1, 0.02),  # Squeeze-and-excitation sees only means, which hardly vary.
}


class _TorchvisionSsd(DetectorSpecimen):
    architecture: ClassVar[str]

    def create(self, small: bool) -> dict[str, Any]:
        path = self.folder / "weights.pth"
        published = download_target(ARCHITECTURES[self.architecture].url)
        self.real_weights = not small and published.exists()
        if self.real_weights:
            path.symlink_to(published)
        else:
            model, examples = self._built, self.examples()[: 2 if small else None]
            calibrate(model, lambda: model.head(list(model.backbone(examples).values())), _SPREADS)
            torch.save(model.state_dict(), path)
        return self.keys | {"model": TORCHVISION + self.architecture, "weights": path.name}

    @cached_property
    def _built(self) -> Any:
        build = getattr(detection, self.architecture)
        return build(weights_backbone=None, score_thresh=SCORE_THRESHOLD).eval()

    def load(self) -> Any:
        self._built.load_state_dict(torch.load(self.folder / "weights.pth", map_location="cpu"))
        return self._built

    def pixels(self, image: Image.Image) -> Tensor:
        batch: Tensor = self._built.transform([to_tensor(image)])[0].tensors
        return batch[0]

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.model.head(list(self.model.backbone(batch).values()))
        return outputs["cls_logits"], outputs["bbox_regression"]

    @cached_property
    def _anchors(self) -> Any:
        size = self._built.transform.fixed_size
        blank = torch.zeros(1, 3, *size)
        maps = list(self._built.backbone(blank).values())
        return self._built.anchor_generator(ImageList(blank, [size]), maps)

    def postprocess(self, scores: Tensor, boxes: Tensor, size: Tensor) -> list[ScoredItem]:
        canvas = self._built.transform.fixed_size
        outputs = {"cls_logits": scores[None], "bbox_regression": boxes[None]}
        [found] = self._built.postprocess_detections(outputs, self._anchors, [canvas])
        return detections(found["labels"], found["scores"], found["boxes"] / canvas[0])


class Ssd300(_TorchvisionSsd):
    architecture = "ssd300_vgg16"


class SsdLite(_TorchvisionSsd):
    architecture = "ssdlite320_mobilenet_v3_large"
