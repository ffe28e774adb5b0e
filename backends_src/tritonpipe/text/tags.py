"""Reads the tags of a token classifier: IO, BIO, BIOES, BILOU, BMES, or plain labels."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_OUTSIDE = "O"
_SCHEMES = (r"(?P<place>[BIESLUM])[-_](?P<label>.+)", r"(?P<label>.+)[-_](?P<place>[BIESLUM])")


@dataclass(frozen=True)
class Tag:
    label: str
    begins: bool = False
    ends: bool = False


def read_tags(names: Sequence[str]) -> list[Tag]:
    """A model's labels as tags. With no `B-` or `I-` among them, `E-MAIL` is a plain label."""
    for scheme in _SCHEMES:
        matches = [re.fullmatch(scheme, name, re.IGNORECASE) for name in names]
        places = [match["place"].upper() if match else "" for match in matches]
        if {"B", "I"}.intersection(places):
            return [
                Tag(match["label"], place in "BSU", place in "ELSU") if match else Tag(name)
                for name, match, place in zip(names, matches, places, strict=True)
            ]
    return list(map(Tag, names))


def tagged_runs(tags: Sequence[Tag]) -> Iterator[tuple[int, int]]:
    """The first index of each entity, and the one after its last."""
    first = 0
    for after, tag in enumerate(tags, 1):
        if after == len(tags) or tag.ends or tags[after].begins or tags[after].label != tag.label:
            if tag.label != _OUTSIDE:
                yield first, after
            first = after
