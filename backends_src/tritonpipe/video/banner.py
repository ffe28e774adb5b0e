"""The text at the top of an annotated frame: its number, and counts of its objects."""

from collections.abc import Sequence

from tritonpipe.video.job import VideoFrame
from tritonpipe.vision.labels import name_key

_VEHICLES = ("vehicle", "bicycle", "car", "motorcycle", "bus", "truck", "van")
_GROUPS = {"persons": ("person", "pedestrian"), "vehicles": _VEHICLES}


class Banner:
    def __init__(self, count: str | Sequence[str | int] | None) -> None:
        """`count` holds class names, ids, `persons` or `vehicles`."""
        given = count.split(",") if isinstance(count, str) else map(str, count or ())
        names = [name for part in given if (name := part.strip())]
        self._counted = {
            name: {name_key(member) for member in _group(name) or [name]}
            for name in (_GROUPS if count is None else names)
        }
        self.classes = [name for name in self._counted if not _group(name)]
        """The class names that the model must have; groups are left out."""

    def phrases(self, frame: VideoFrame) -> list[str]:
        found = [{name_key(item.label), str(item.class_id)} for item in frame.detections]
        counts = [
            f"{name} {sum(bool(keys & wanted) for keys in found)}"
            for name, wanted in self._counted.items()
        ]
        return [f"frame {frame.frame}", f"objects {len(found)}", *counts]


def _group(name: str) -> Sequence[str]:
    return _GROUPS.get(name.lower(), _VEHICLES if name.lower() == "vehicle" else ())
