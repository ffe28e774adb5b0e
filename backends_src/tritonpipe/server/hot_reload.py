"""Takes a running Triton from one edition of a repository to the next, or leaves it as it was.

Triton replaces one model without losing a request. But when two members of an ensemble change, a
request could meet the new tokenizer and then the old network. So such members are first loaded as
stand-ins, under other names, and each ensemble moves to all of its stand-ins in one step. It moves
back when the real names have been reloaded.
"""

import secrets
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from google.protobuf import text_format

from tritonpipe.errors import TritonpipeError
from tritonpipe.repository.protobuf import pb
from tritonpipe.repository.reading import CONFIG, StoredModel, with_members
from tritonpipe.server.snapshots import Snapshot, copy_tree
from tritonpipe.server.supervisor import Triton

# Legal in every Triton release, and random so that no user's model has it. It is a prefix because
# Triton can read a model's backend from the end of its name.
_STAND_IN = f"reloading-{secrets.token_hex(4)}-"


class HotReload:
    def __init__(self, triton: Triton, live: Path, old: Snapshot, new: Snapshot) -> None:
        self._triton, self._live, self._old, self._new = triton, live, old, new
        self.changed = [
            model.name
            for model in _members_first(new)
            if old.fingerprints.get(model.name) != new.fingerprints[model.name]
        ]
        self.removed = [m.name for m in reversed(_members_first(old)) if m.name not in new.models]
        self._placed: set[str] = set()
        self._loaded: set[str] = set()

    def apply(self) -> None:
        try:
            self._forward()
        except (TritonpipeError, OSError):
            self._back()
            raise

    def _forward(self) -> None:
        stand_ins = {name: _STAND_IN + name for name in self._entangled()}
        models = _members_first(self._new)
        moving = [model for model in models if stand_ins.keys() & model.members]
        due = [model for model in models if model.name in self.changed or model in moving]
        # What nothing depends on yet goes first, so that its failure is never seen.
        due.sort(key=lambda m: (bool(m.members), m.name in self._old.models.keys() - stand_ins))
        for model in due:
            self._load(model, stand_ins)
        # An old ensemble would not fit its members' new inputs and outputs.
        for name in self.removed:
            self._unload(name)
        for model in (*(self._new.models[name] for name in stand_ins), *moving):
            self._load(model, {})
        for name in stand_ins.values():
            self._unload(name)

    def _entangled(self) -> list[str]:
        """The changed stages that share an ensemble with another change."""
        edited = self._old.models.keys() & self.changed
        found: set[str] = set()
        for name in self._new.models:
            group = {model.name for model in with_members([name], self._new.models)} & edited
            found |= group if len(group) > 1 else set()
        return sorted(name for name in found if not self._new.models[name].members)

    def _back(self) -> None:
        for name in self._placed & self._old.models.keys():
            self._place(self._old.models[name], {})
        for model in _members_first(self._old):
            # If Triton itself has gone, its restart will read the folders.
            with suppress(TritonpipeError):
                # It drops an ensemble whose wiring it finds wrong, with the old version.
                if model.name in self._loaded or not self._triton.control.serves(model.name):
                    self._triton.load(model.name)
        for name in self._placed - self._old.models.keys():
            with suppress(TritonpipeError):
                self._unload(name)

    def _load(self, model: StoredModel, names: Mapping[str, str]) -> None:
        name = self._place(model, names)
        self._triton.load(name)
        self._loaded.add(name)

    def _unload(self, name: str) -> None:
        self._placed.add(name)
        self._loaded.add(name)
        try:
            self._triton.unload(name)
        finally:
            shutil.rmtree(self._live / name, ignore_errors=True)

    def _place(self, model: StoredModel, names: Mapping[str, str]) -> str:
        """Put the model into the live repository, with it and its members renamed by `names`."""
        name = names.get(model.name, model.name)
        self._placed.add(name)
        shutil.rmtree(self._live / name, ignore_errors=True)
        copy_tree(model.folder, self._live / name)
        if names.keys() & {model.name, *model.members}:
            config = pb.ModelConfig()
            config.CopyFrom(model.config)
            config.name = name
            for step in config.ensemble_scheduling.step:
                step.model_name = names.get(step.model_name, step.model_name)
            (self._live / name / CONFIG).unlink(missing_ok=True)
            (self._live / name / CONFIG).write_text(text_format.MessageToString(config), "utf-8")
        return name


def without_stand_ins(message: str) -> str:
    return message.replace(_STAND_IN, "")


def _members_first(edition: Snapshot) -> list[StoredModel]:
    return with_members(edition.models, edition.models)
