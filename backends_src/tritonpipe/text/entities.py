"""Tagged tokens to entities, as transformers' `simple` aggregation groups them."""

from collections.abc import Iterator, Sequence

from tritonpipe.contract.results import Entity
from tritonpipe.contract.tensors import Array

_OUTSIDE = "O"


def find_entities(
    text: str, scores: Array, offsets: Array, tags: Sequence[str]
) -> tuple[Entity, ...]:
    """`scores` [N,C] and `offsets` [N,2] are those of the text's own tokens, in order."""
    best, sure = [tags[index] for index in scores.argmax(axis=1)], scores.max(axis=1)
    entities = []
    for first, after in _runs(best):
        if (label := best[first].split("-", 1)[-1]) != _OUTSIDE:
            start, end = int(offsets[first, 0]), int(offsets[after - 1, 1])
            score = float(sure[first:after].mean())
            entities.append(Entity(label, score, text[start:end], start, end))
    return tuple(entities)


def _runs(tags: Sequence[str]) -> Iterator[tuple[int, int]]:
    """A run ends where the kind changes, or where a `B-` begins another of the same kind."""
    kinds = [tag[2:] if tag.startswith(("B-", "I-")) else tag for tag in tags]
    first = 0
    for index in range(1, len(tags) + 1):
        if index == len(tags) or kinds[index] != kinds[first] or tags[index].startswith("B-"):
            yield first, index
            first = index
