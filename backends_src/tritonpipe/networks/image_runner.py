"""Pictures to a network's raw outputs: canvas, normalisation and batching."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import cv2
import torch
from torch import Tensor

from tritonpipe.contract.settings import DetectorNetwork, ImageNetwork
from tritonpipe.contract.tensors import Array
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.image_card import ImageCard
from tritonpipe.models.scaling import choose_channels, choose_scaling
from tritonpipe.networks.canvas import compose, fixed_canvases, on_smallest
from tritonpipe.networks.engines.interface import Example
from tritonpipe.networks.network import Network
from tritonpipe.networks.out_of_memory import halving_on_oom
from tritonpipe.networks.outputs import Forward, Outputs
from tritonpipe.networks.thread_pool import ElasticThreadPool
from tritonpipe.vision.framing import Picture, Placement, Size

# A CPU is kept busy by a few pixels, and more only cost memory and cache misses.
_PIXELS_PER_PASS = {"cpu": 2**20, "cuda": 2**23}

Result = TypeVar("Result")


@dataclass(frozen=True)
class ForwardPass:
    """One forward pass, over the pictures at `indices`."""

    indices: list[int]
    placements: list[Placement]
    """Where each picture lies in the frame that the network's boxes are measured in."""
    outputs: Outputs

    def numpy(self, name: str) -> Array:
        """An output on the host. Triton has no scalars, so one number a picture comes as [B,1]."""
        value = self.outputs[name].cpu()
        value = value.float() if value.dtype == torch.bfloat16 else value
        return (value[:, None] if value.ndim == 1 else value).numpy()


class ImageRunner:
    def __init__(
        self,
        network: Network,
        card: DetectorCard | ImageCard,
        settings: DetectorNetwork | ImageNetwork,
    ) -> None:
        self._network, self.runtime = network, network.runtime
        self._framing = card.framing
        self._bgr = choose_channels(settings, card.channels) == "bgr"
        self._max_batch = settings.max_batch_size
        self._device = network.runtime.device
        cv2.setNumThreads(1)  # The cores are for the network.

        self._scaling = choose_scaling(settings, card.scaling)
        mean, std = torch.tensor([self._scaling.mean, self._scaling.std], dtype=torch.float64)
        terms = torch.stack([255 * std, -mean / std])[:, None]
        self._divisor_and_offset = terms.float().to(self._device)

        varies = card.framing.fixed_canvas is None
        self._canvases: list[Size] = []
        self._forward: Forward = partial(self._normalise_and_run, network.forward)
        self._graph_count = 0
        engine = network.runtime.engine
        if engine.static_shapes and (network.takes_mask or not varies):
            self._canvases = fixed_canvases(card.framing) if varies else []
            with torch.inference_mode():
                self._forward, self._graph_count = engine.capture(self._forward, self._examples())
        self._pool = ElasticThreadPool(network.runtime.threads) if network.single_threaded else None

    def __str__(self) -> str:
        channels = "BGR" if self._bgr else "RGB"
        graphs = f", {self._graph_count} CUDA graphs" if self._graph_count else ""
        return f"{channels} {self._scaling}, {self._network.runtime}{graphs}"

    @property
    def _padded(self) -> bool:
        """Whether a canvas has padding that must be zero once it is normalised."""
        return bool(self._canvases or self._framing.pad_size)

    def _examples(self) -> Iterator[Example]:
        """An input for every canvas that serving can ask for, the largest first."""
        for canvas in reversed(
            self._canvases or [self._framing.fixed_canvas or self._framing.size]
        ):
            item = [torch.zeros(1, *canvas, 3, dtype=torch.uint8, device=self._device)]
            item += [torch.tensor([canvas], device=self._device)] if self._padded else []
            yield item, self._batch_size(canvas)

    def run(self, pictures: Sequence[Picture]) -> Iterator[ForwardPass]:
        """Run the network. Each picture gets its own canvas, and equal canvases share a pass."""
        return self.map(lambda forward_pass: forward_pass, pictures)

    def map(
        self, finish: Callable[[ForwardPass], Result], pictures: Sequence[Picture]
    ) -> Iterator[Result]:
        """Run the network, and call `finish` on each pass.

        With a picture or more for each thread, a worker runs both for one picture at a time.
        """
        placements = [self._framing.place(picture.source) for picture in pictures]
        if self._canvases:
            placements = [on_smallest(self._canvases, placement) for placement in placements]

        def one_pass(forward: Forward, indices: list[int]) -> ForwardPass:
            pixels = [pictures[index].pixels for index in indices]
            return self._pass(forward, indices, pixels, [placements[index] for index in indices])

        single_threaded = self._network.single_threaded
        if self._pool and single_threaded and len(pictures) >= self._pool.count:
            alone = partial(one_pass, partial(self._normalise_and_run, single_threaded))
            yield from self._pool.map(lambda index: finish(alone([index])), range(len(pictures)))
        else:
            for batch in self._batches(placements):
                yield from map(finish, halving_on_oom(partial(one_pass, self._forward), batch))

    def _batches(self, placements: list[Placement]) -> Iterator[list[int]]:
        groups: dict[Size, list[int]] = defaultdict(list)
        for index, placement in enumerate(placements):
            groups[placement.canvas].append(index)
        for canvas, group in groups.items():
            step = self._batch_size(canvas)
            for start in range(0, len(group), step):
                yield group[start : start + step]

    def _batch_size(self, canvas: Size) -> int:
        fitting = max(1, _PIXELS_PER_PASS[self._device.type] // canvas.area)
        size = self._max_batch or 1 << (fitting.bit_length() - 1)
        return min(size, self._network.max_batch or size)

    @torch.inference_mode()
    def _pass(
        self, forward: Forward, indices: list[int], pixels: list[Array], placements: list[Placement]
    ) -> ForwardPass:
        batch = compose(pixels, placements, self._framing.antialias, self._device)
        if not self._padded:
            return ForwardPass(indices, placements, forward(batch))
        real = torch.tensor([placement.resized for placement in placements], device=self._device)
        if self._network.takes_mask:  # It measures its boxes as if each picture filled the canvas.
            placements = [replace(placement, resized=placement.canvas) for placement in placements]
        return ForwardPass(indices, placements, forward(batch, real))

    def _normalise_and_run(
        self, forward: Forward, batch: Tensor, real: Tensor | None = None
    ) -> Outputs:
        """Run on uint8 [B,H,W,3]. `real` [B,2] is the height and width that are not padding."""
        # Whole rows at a time: a CPU's vector units are wasted on three values.
        divisor, offset = self._divisor_and_offset.expand(2, batch.shape[2], 3).flatten(1)
        rows = (batch.flip(3) if self._bgr else batch).flatten(2).float()
        # A product with 1/255 differs in the last bit, which a quantised network magnifies.
        pixels = torch.addcdiv(offset, rows, divisor, out=rows).view(batch.shape)
        if self._network.grey:
            return forward(_to_grey(pixels.flip(3) if self._bgr else pixels))
        if real is None:
            return forward(pixels.permute(0, 3, 1, 2))
        rows, columns = (torch.arange(side, device=batch.device) for side in batch.shape[1:3])
        mask = (rows[:, None] < real[:, 0, None, None]) & (columns < real[:, 1, None, None])
        padded = (pixels * mask[..., None]).permute(0, 3, 1, 2)
        return forward(padded, mask) if self._network.takes_mask else forward(padded)


def _to_grey(rgb: Tensor) -> Tensor:
    """[B,H,W,3] to [B,1,H,W], with the weights of BT.601, as OpenCV and Pillow do it."""
    red, green, blue = rgb[:, None].unbind(4)
    return 0.299 * red + 0.587 * green + 0.114 * blue
