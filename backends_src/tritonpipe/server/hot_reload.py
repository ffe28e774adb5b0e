"""Moves a running Triton from one snapshot of a repository to the next, rolling back on failure.

Triton replaces one model without losing a request. But when two members of an ensemble change, a
request could meet the new tokenizer and then the old network. So such members are first loaded
under temporary names, and each ensemble switches to all of them in one step. It switches back when
the real names have been reloaded.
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

# The prefix of temporary names. It is legal in every Triton release, and random so that no user's
# model has it. A suffix would not do: Triton can read a model's backend from the end of its name.
_TEMP_PREFIX = f"reloading-{secrets.token_hex(4)}-"


class HotReload:
    def __init__(self, triton: Triton, live: Path, old: Snapshot, new: Snapshot) -> None:
        self._triton, self._live, self._old, self._new = triton, live, old, new
        self.changed = [
            model.name
            for model in _members_first(new)
            if old.fingerprints.get(model.name) != new.fingerprints[model.name]
        ]
        self.removed = [m.name for m in reversed(_members_first(old)) if m.name not in new.models]
        self._touched: set[str] = set()
        self._loaded: set[str] = set()

    def apply(self) -> None:
        try:
            self._roll_forward()
        except (TritonpipeError, OSError):
            self._roll_back()
            raise

    def _roll_forward(self) -> None:
        temp_names = {name: _TEMP_PREFIX + name for name in self._changed_together()}
        models = _members_first(self._new)
        rewired = [model for model in models if temp_names.keys() & model.members]
        to_load = [model for model in models if model.name in self.changed or model in rewired]
        # Load first the models that no request can reach yet, so clients never see them fail.
        to_load.sort(
            key=lambda m: (bool(m.members), m.name in self._old.models.keys() - temp_names)
        )
        for model in to_load:
            self._load(model, temp_names)
        # Removed ensembles go first: they would not match their members' new inputs and outputs.
        for name in self.removed:
            self._unload(name)
        for model in (*(self._new.models[name] for name in temp_names), *rewired):
            self._load(model, {})
        for name in temp_names.values():
            self._unload(name)

    def _changed_together(self) -> list[str]:
        """The changed stages that share an ensemble with another change."""
        edited = self._old.models.keys() & self.changed
        found: set[str] = set()
        for name in self._new.models:
            group = {model.name for model in with_members([name], self._new.models)} & edited
            found |= group if len(group) > 1 else set()
        return sorted(name for name in found if not self._new.models[name].members)

    def _roll_back(self) -> None:
        for name in self._touched & self._old.models.keys():
            self._install(self._old.models[name], {})
        for model in _members_first(self._old):
            # If Triton itself has died, its restart will read the restored folders.
            with suppress(TritonpipeError):
                # Triton unloads an ensemble whose new wiring is invalid, old version included.
                if model.name in self._loaded or not self._triton.control.serves(model.name):
                    self._triton.load(model.name)
        for name in self._touched - self._old.models.keys():
            with suppress(TritonpipeError):
                self._unload(name)

    def _load(self, model: StoredModel, names: Mapping[str, str]) -> None:
        name = self._install(model, names)
        self._triton.load(name)
        self._loaded.add(name)

    def _unload(self, name: str) -> None:
        self._touched.add(name)
        self._loaded.add(name)
        try:
            self._triton.unload(name)
        finally:
            shutil.rmtree(self._live / name, ignore_errors=True)

    def _install(self, model: StoredModel, names: Mapping[str, str]) -> str:
        """Copy the model into the live repository, renaming it and its members by `names`."""
        name = names.get(model.name, model.name)
        self._touched.add(name)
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


def without_temp_prefix(message: str) -> str:
    return message.replace(_TEMP_PREFIX, "")


def _members_first(snapshot: Snapshot) -> list[StoredModel]:
    return with_members(snapshot.models, snapshot.models)
