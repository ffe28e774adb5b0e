"""The options of `tritonpipe deploy`, and the plan that they make together with a spec."""

import os
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from tritonpipe.contract.container_image import IMAGE_TAG
from tritonpipe.contract.values import Count, matching
from tritonpipe.errors import ConfigError
from tritonpipe.models.sources import is_local, models_root
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.render import render
from tritonpipe.repository.spec import CombinedPipeline, Spec
from tritonpipe.repository.user_files import portable

Manifest = dict[str, Any]

_LOWER = "lower-case letters, digits and `-`"
# Short enough to leave room for the suffixes that we and KServe add.
Name = Annotated[
    str, matching(r"[a-z]([a-z0-9-]{0,38}[a-z0-9])?", f"up to 40 {_LOWER}, from a letter")
]
Namespace = Annotated[str, matching(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", _LOWER)]
ResourceName = Annotated[str, matching(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", _LOWER)]


class DeployOptions(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: Name = "tritonpipe"
    namespace: Namespace | None = None
    image: Annotated[str, matching(r"[A-Za-z0-9][\w.:/@-]*", "an image's name")] = IMAGE_TAG
    gpus: Annotated[int, Field(ge=0, lt=1000)] | None = None
    cpus: Count = 4
    memory: Annotated[str, matching(r"[1-9][0-9]*(\.[0-9]+)?[MGT]i?", "a size like 8Gi")] = "8Gi"
    min_replicas: Count = 2
    max_replicas: Count | None = None
    key_secret: ResourceName | None = None
    hf_secret: ResourceName | None = None
    models_claim: ResourceName | None = None
    rest: bool = False
    kserve: bool = False
    public: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.max_replicas and self.max_replicas < self.min_replicas:
            raise ValueError(f"--max-replicas is below --min-replicas, {self.min_replicas}")
        if self.public and not self.kserve:
            raise ValueError("--public needs --kserve; to publish a Deployment, add an Ingress")
        if self.rest and self.kserve:
            raise ValueError("--rest does not go with --kserve, which routes to one port only")
        return self


@dataclass(frozen=True)
class Plan:
    """The options, with the unset ones worked out from the spec."""

    options: DeployOptions
    files: dict[str, bytes]
    """The model repository."""
    gpus: int
    max_replicas: int
    local_weights: list[str]
    models_claim: str | None

    @classmethod
    def of(cls, spec: Spec, options: DeployOptions) -> Self:
        local = local_weights(spec)
        return cls(
            options,
            render(spec, StagePlacement(options.cpus, "cpu" if options.gpus == 0 else None)),
            _gpus(spec, options.gpus),
            options.max_replicas or 2 * options.min_replicas,
            local,
            options.models_claim or (f"{options.name}-models" if local else None),
        )

    @property
    def labels(self) -> dict[str, str]:
        prefix = "app.kubernetes.io"
        return {f"{prefix}/name": "tritonpipe", f"{prefix}/instance": self.options.name}

    def manifest(self, version: str, kind: str, name: str | None = None, **body: Any) -> Manifest:
        where = {"namespace": self.options.namespace} if self.options.namespace else {}
        metadata = {"name": name or self.options.name, **where, "labels": self.labels}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}

    def notes(self) -> list[str]:
        """Notes for the user: what the cluster needs besides the manifests, and warnings."""
        notes = []
        if self.options.image == IMAGE_TAG:
            notes.append(f"The image is {IMAGE_TAG}; push it, and give its address as --image.")
        if self.local_weights:
            notes.append(
                f"The volume claim {self.models_claim} must exist, and hold "
                f"{', '.join(self.local_weights)}."
            )
        if outside := [name for name in self.local_weights if name.startswith("..")]:
            notes.append(
                f"warning: {outside[0]} would lie outside the volume, so the pods won't start; "
                "keep the weights in or below the spec's folder."
            )
        if self.gpus and self.options.min_replicas == 1:
            notes.append(
                "An update stops a pod to free its GPU, so with one pod it interrupts the service."
            )
        if self.options.public and not self.options.key_secret:
            notes.append(
                "warning: all who can reach the cluster's ingress can run inference; "
                "give a --key-secret."
            )
        return notes


def local_weights(spec: Spec) -> list[str]:
    """Weights that a pod can't download, relative to the models' folder. They need not exist."""
    root, names = models_root(default=spec.folder), set()
    for pipeline in spec.pipelines.values():
        if not isinstance(pipeline, CombinedPipeline) and is_local(pipeline.model, root):
            names.add(pipeline.model)
        if weights := getattr(pipeline, "weights", None):
            names.add(weights)
    return sorted({os.path.normpath(portable(name, spec.folder)) for name in names})


def _gpus(spec: Spec, asked: int | None) -> int:
    devices = {p.device for p in spec.pipelines.values() if not isinstance(p, CombinedPipeline)}
    needed = max((int(d.partition(":")[2] or 0) + 1 for d in devices - {"cpu"}), default=0)
    if asked and asked < needed:
        raise ConfigError(f"the spec names cuda:{needed - 1}, so it needs --gpus {needed}")
    return needed if asked is None else asked
