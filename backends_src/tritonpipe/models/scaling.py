"""The pixel values that a network sees: their scale, and the order of their channels."""

import logging
from dataclasses import dataclass
from typing import Self

from tritonpipe.contract.settings import Channels, PixelValues

Triple = tuple[float, ...]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scaling:
    """A network sees (pixel / 255 - mean) / std."""

    mean: Triple = (0, 0, 0)
    std: Triple = (1, 1, 1)

    @classmethod
    def of(cls, mean: Triple, std: Triple, *, white: float) -> Self:
        """From a mean and std that are meant for pixels in 0..`white`."""
        return cls(tuple(value / white for value in mean), tuple(value / white for value in std))

    def __str__(self) -> str:
        # A std near 1/255 is easier to read as one near 1, for pixels in 0..255.
        white = 255 if max(self.std) < 0.05 else 1
        mean, std = (" ".join(f"{v * white:.3g}" for v in part) for part in (self.mean, self.std))
        return f"pixels 0..{white}, mean {mean}, std {std}"


@dataclass(frozen=True)
class Quantisation:
    """An integer q stands for (q - zero_point) * scale."""

    scale: float
    zero_point: int

    def after(self, real: Scaling) -> Scaling:
        """The scaling from pixels to the integers that stand for their `real` values."""
        steps = tuple(std * self.scale for std in real.std)
        means = (mean - self.zero_point * step for mean, step in zip(real.mean, steps, strict=True))
        return Scaling(tuple(means), steps)


ZERO_TO_ONE = Scaling()
ZERO_TO_255 = Scaling(std=(1 / 255,) * 3)
MINUS_ONE_TO_ONE = Scaling((0.5,) * 3, (0.5,) * 3)
IMAGENET = Scaling((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
VGG = Scaling((0.48235, 0.45882, 0.40784), ZERO_TO_255.std)


def choose_scaling(settings: PixelValues, default: Scaling) -> Scaling:
    """The user's scaling keys override the model's own. Warns if their pixel range is ambiguous."""
    mean, std = settings.mean or ZERO_TO_ONE.mean, settings.std or ZERO_TO_ONE.std
    if settings.pixel_range:
        return Scaling.of(mean, std, white=255 if settings.pixel_range == "0..255" else 1)
    if not (settings.mean or settings.std):
        return default

    # Recipes give these for pixels in 0..1 or in 0..255, and only the latter exceed 1.
    white = 255 if max(*mean, *std) > 1 else 1
    given = Scaling.of(mean, std, white=white)
    scaling = Scaling(
        given.mean if settings.mean else default.mean, given.std if settings.std else default.std
    )
    if given == ZERO_TO_ONE or (white == 255 and scaling.std != given.std):
        log.warning(
            "warning: with no pixel_range, your mean and std are taken as: %s; "
            "set pixel_range to 0..255 or 0..1 to say which the network expects",
            scaling,
        )
    return scaling


def choose_channels(settings: PixelValues, default: Channels) -> Channels:
    # Repositories rendered before `channels` could be `auto` say rgb, whatever the model.
    if settings.channels == "rgb" and default == "bgr":
        log.warning("warning: channels is rgb, but networks of this family usually expect bgr")
    return settings.channels or default
