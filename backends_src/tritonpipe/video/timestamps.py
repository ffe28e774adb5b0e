"""Turns a source's timestamps, which may be missing or may jump, into times that only rise."""

from fractions import Fraction

_TICK = Fraction(1, 1000)
_JUMP_BACK = 1


class Clock:
    def __init__(self, start: Fraction, longest_gap: float) -> None:
        """The first frame is at `start`. A gap over `longest_gap` seconds is a jump, not a wait."""
        self._next, self._longest_gap = start, longest_gap
        self._last, self._stamped = start - _TICK, False
        self.offset = Fraction(0)
        """What to add to a timestamp of the source. The sound needs it too."""

    def time(self, stamp: Fraction | None, duration: Fraction) -> Fraction:
        """The time of the next frame, in seconds."""
        time = self._next if stamp is None else stamp + self.offset
        if not self._stamped or not -_JUMP_BACK < time - self._last < self._longest_gap:
            self.offset += self._next - time
            time = self._next
        elif time <= self._last:
            time = self._last + _TICK
        self._last, self._next = time, time + duration
        self._stamped |= stamp is not None
        return time
