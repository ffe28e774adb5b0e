"""Which of a model's classes a folder's or a file's name stands for."""

import re
import unicodedata
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from tritonpipe.contract.values import nearest, quoted
from tritonpipe.errors import InvalidInput, blame, needs_extra
from tritonpipe.vision.labels import name_key

_WORDNET_ID = re.compile(r"n[0-9]{8}(?![0-9a-z])", re.IGNORECASE)
_NUMBER_AND_LABEL = re.compile(r"([0-9]{1,9})[\s._-]+(.*[^\W\d_].*)")
_LABELS_SHOWN = 3
_IMAGENET_AGREEMENT = 0.9
"""The share of ImageNet's names that a table needs in their places. Tables reword a few."""


class ClassNames:
    def __init__(self, labels: Mapping[int, str]) -> None:
        """`labels` is by class id. One may list synonyms with commas: "tench, Tinca tinca"."""
        self._labels = dict(sorted(labels.items()))
        self._exact: dict[str, set[int]] = {}
        self._loose: dict[str, set[int]] = {}
        for class_id, label in labels.items():
            self._exact.setdefault(label, set()).add(class_id)
            for name in (label, *label.split(",")):
                self._loose.setdefault(_key(name), set()).add(class_id)

    def ids(self, *spellings: str) -> set[int]:
        """The classes of the first spelling that has any. Several classes may share a name."""
        for name in spellings:
            if found := self._by_label(name) or self._by_id(name) or self._by_wordnet_id(name):
                return found
            # A data set's own numbers may start at 1, so they only choose among equal labels.
            if (parts := _NUMBER_AND_LABEL.fullmatch(name)) and (found := self._by_label(parts[2])):
                return found & {int(parts[1])} or found
        meant = nearest(spellings[-1], self._exact)
        shown = list(self._labels.values())[:_LABELS_SHOWN]
        examples = ", ".join(quoted(label.split(",")[0]) for label in shown)
        raise InvalidInput(
            f"{quoted(spellings[0])} names none of the model's {len(self._labels)} classes; "
            + (
                f"did you mean {quoted(meant)}?"
                if meant
                else f"expected a label such as {examples}, a class id up to "
                f"{max(self._labels)}, or the WordNet id of one of them"
            )
        )

    def _by_label(self, name: str) -> set[int]:
        exact = self._exact.get(name) or self._exact.get(name.replace("_", " "))
        return exact or self._loose.get(_key(name), set())

    def _by_id(self, name: str) -> set[int]:
        if not re.fullmatch(r"[0-9]{1,18}", name := name.strip()):
            return set()
        # A model's labels may be numbers themselves, and then 007 is its label 7.
        return self._by_label(str(int(name))) or {int(name)} & self._labels.keys()

    def _by_wordnet_id(self, name: str) -> set[int]:
        """For a name that starts with one, as ImageNet's folders and files do."""
        if not (start := _WORDNET_ID.match(name)):
            return set()
        wordnet_id = start[0].lower()
        if own := self._by_label(wordnet_id):
            return own
        if wordnet_id in self._imagenet_ids:
            return {self._imagenet_ids[wordnet_id]}
        words = self._imagenet.get(wordnet_id)
        return self._by_label(words) or self._by_label(words.split(",")[0]) if words else set()

    @cached_property
    def _imagenet(self) -> dict[str, str]:
        """The names of ImageNet's 1000 classes by WordNet id, in the order of their class ids."""
        with blame("WordNet ids are looked up in timm"), needs_extra("stages"):
            from timm.data.imagenet_info import ImageNetInfo

        info: Any = ImageNetInfo()  # timm leaves some of its methods untyped.
        ids = info.label_names()
        return dict(zip(ids, map(info.label_name_to_description, ids), strict=True))

    @cached_property
    def _imagenet_ids(self) -> dict[str, int]:
        """Class ids by WordNet id, if the model has ImageNet's classes in their usual order."""
        for first in (0, 1):  # TensorFlow's models have a background class in front.
            agreeing = sum(
                class_id in self._loose.get(_key(words.split(",")[0]), ())
                for class_id, words in enumerate(self._imagenet.values(), first)
            )
            if agreeing >= _IMAGENET_AGREEMENT * len(self._imagenet):
                return {key: class_id for class_id, key in enumerate(self._imagenet, first)}
        return {}


def _key(name: str) -> str:
    # macOS stores an accent apart from its letter, and file names often drop punctuation.
    plain = re.sub(r"[,'\u2019]", "", unicodedata.normalize("NFC", name))
    return name_key(re.sub(r"(?<=\d)[\s_-]+(?=\d)", "/", plain))  # 1_2 is not 12.
