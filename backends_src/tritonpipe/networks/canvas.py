"""Puts pictures on the canvas that a network sees, on the network's device."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from tritonpipe.contract.tensors import Array
from tritonpipe.vision.framing import Framing, Placement, Size

_LETTERBOX_GREY = 114
# Long side over short side: the usual photos, then a panorama, which takes the longest canvas.
_ASPECTS = (1, 7 / 6, 4 / 3, 3 / 2, 10)
_BACKBONE_STRIDE = 32


def fixed_canvases(framing: Framing) -> list[Size]:
    """A few canvases that between them hold nearly any picture resized by its shortest side."""
    short, longest = framing.size
    long_sides = {min(longest, round(short * aspect)) for aspect in _ASPECTS} | {longest}
    sides = [_whole_cells(side) for side in (short, *long_sides)]
    canvases = {Size(*pair) for side in sides for pair in ((sides[0], side), (side, sides[0]))}
    return sorted(canvases, key=lambda canvas: (canvas.area, canvas))


def on_smallest(canvases: Sequence[Size], placement: Placement) -> Placement:
    """The picture on the first canvas that holds it, or else on one of its own.

    transformers leaves a picture as it is if its short side is already right, so the long side
    can be over the limit.
    """
    height, width = placement.resized
    fitting = (size for size in canvases if size.height >= height and size.width >= width)
    return replace(placement, canvas=next(fitting, Size(_whole_cells(height), _whole_cells(width))))


def _whole_cells(side: int) -> int:
    return -(-side // _BACKBONE_STRIDE) * _BACKBONE_STRIDE


def compose(
    pictures: Sequence[Array],
    placements: Sequence[Placement],
    antialias: bool,
    device: torch.device,
) -> Tensor:
    """Pictures [h,w,3] that share a canvas, as one uint8 batch [B,H,W,3]."""
    canvas = placements[0].canvas
    shape = (len(pictures), *canvas, 3)
    if all(picture.shape[:2] == canvas for picture in pictures):
        # Nothing to resize, so one copy moves them all.
        staged = torch.empty(shape, dtype=torch.uint8, pin_memory=device.type == "cuda")
        for row, picture in zip(staged.numpy(), pictures, strict=True):
            row[...] = picture
        return staged.to(device, non_blocking=True)

    batch = torch.full(shape, _LETTERBOX_GREY, dtype=torch.uint8, device=device)
    for index, (picture, place) in enumerate(zip(pictures, placements, strict=True)):
        rows = slice(place.top, place.top + place.resized.height)
        columns = slice(place.left, place.left + place.resized.width)
        pixels = torch.from_numpy(picture.copy()).to(device, non_blocking=True)
        batch[index, rows, columns] = resize(pixels, place.resized, antialias)
    return batch


def resize(pixels: Tensor, size: Size, antialias: bool) -> Tensor:
    """Bilinear, uint8 [h,w,3] to uint8 [H,W,3]."""
    if Size(*pixels.shape[:2]) == size:
        return pixels
    if pixels.is_cpu and not antialias:
        # YOLO's makers use OpenCV, and a quantised network magnifies any other rounding.
        return torch.from_numpy(cv2.resize(pixels.numpy(), (size.width, size.height)))
    planes = pixels[None].permute(0, 3, 1, 2)
    # The uint8 kernel is the one that transformers' processors use, and only the CPU has it.
    if pixels.is_cuda:
        planes = planes.float()
    resized: Tensor = interpolate(planes, tuple(size), mode="bilinear", antialias=antialias)
    if resized.is_floating_point():
        resized = resized.round_().to(torch.uint8)
    return resized[0].permute(1, 2, 0)
