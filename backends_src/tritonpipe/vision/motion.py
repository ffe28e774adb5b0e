"""Where tracked boxes will be: a Kalman filter for all of them at once, with time in seconds."""

import numpy as np

from tritonpipe.contract.tensors import Array

# Standard deviations for centre x, centre y, width and height, in units of the box's own size.
_MEASUREMENT = np.array([0.05, 0.05, 0.08, 0.08])
_DRIFT = 0.08
"""How far a box strays from a straight path in one second."""
_ACCELERATION = np.array([0.4, 0.2, 0.15, 0.15])
"""How much its speed changes in one second."""
_FIRST_SPEED = np.array([2.0, 1.0, 0.3, 0.3])
"""How fast a box may be going when it is first seen, in a second."""
_PAN_SECONDS = 0.5
"""How long the whole picture must keep shifting before that counts as speed, not as a jolt."""


def xyxy_to_cxcywh(boxes: Array) -> Array:
    low, high = boxes[:, :2], boxes[:, 2:]
    return np.concatenate([(low + high) / 2, high - low], axis=1)


class BoxFilter:
    """Constant-velocity filters, a row for each box. Boxes are centre x, centre y, width, height.

    The four coordinates are independent, so each has a 2x2 covariance, and no matrix is inverted.
    Variances are relative to the box's size, which makes the filter the same at any resolution.
    """

    def __init__(self) -> None:
        # Position, velocity, the position's variance, their covariance, the velocity's variance.
        self._state: Array = np.zeros((5, 0, 4))

    @property
    def boxes(self) -> Array:
        boxes: Array = self._state[0]
        return boxes

    @property
    def spread(self) -> Array:
        """The standard deviations [N,4] of `boxes`, in units of each box's size."""
        spread: Array = np.sqrt(self._state[2])
        return spread

    def add(self, boxes: Array) -> None:
        new = np.zeros((5, len(boxes), 4))
        new[0], new[2], new[4] = boxes, _MEASUREMENT**2, _FIRST_SPEED**2
        self._state = np.concatenate([self._state, new], axis=1)

    def keep(self, rows: Array) -> None:
        self._state = self._state[:, rows]

    def predict(self, seconds: float, lost: Array) -> None:
        """Move on in time. The `lost` boxes keep their size, or they would shrink to nothing."""
        position, velocity, variance, covariance, speed_variance = self._state
        velocity[lost, 2:] = 0
        smallest = position[:, 2:] / 2  # A fast shrinking box must not turn inside out.
        position += velocity * seconds
        np.maximum(position[:, 2:], smallest, out=position[:, 2:])
        noise = _ACCELERATION**2 * seconds
        variance += seconds * (2 * covariance + seconds * (speed_variance + noise / 3) + _DRIFT**2)
        covariance += seconds * (speed_variance + noise / 2)
        speed_variance += noise

    def shift(self, offset: Array, seconds: float) -> None:
        """Move every box by the x, y `offset` that the camera has caused in the last `seconds`."""
        self._state[0, :, :2] += offset
        self._state[1, :, :2] += offset / (_PAN_SECONDS + seconds)

    def correct(self, rows: Array, boxes: Array, doubt: Array) -> None:
        """Take in the measured `boxes` of `rows`, whose usual error is multiplied by `doubt`."""
        state = self._state[:, rows]
        position, velocity, variance, covariance, speed_variance = state
        total = variance + (_MEASUREMENT * doubt[:, None]) ** 2
        gain, speed_gain = variance / total, covariance / total
        error = boxes - position
        position += gain * error
        velocity += speed_gain * error
        speed_variance -= speed_gain * covariance
        covariance *= 1 - gain
        variance *= 1 - gain
        self._state[:, rows] = state
