"""What to deploy, and how large."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from tritonpipe.contract.container_image import IMAGE_TAG
from tritonpipe.contract.values import Count, matching
from tritonpipe.deploy.weights import local_weights
from tritonpipe.errors import ConfigError
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.render import render
from tritonpipe.repository.spec import CombinedPipeline, Spec

Manifest = dict[str, Any]

_LOWER = "lower-case letters, digits and `-`"
# Short enough for the endings that we and KServe add.
Name = Annotated[
    str, matching(r"[a-z]([a-z0-9-]{0,38}[a-z0-9])?", f"up to 40 {_LOWER}, from a letter")
]
Namespace = Annotated[str, matching(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", _LOWER)]
Existing = Annotated[str, matching(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", _LOWER)]


class Choices(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: Name = "tritonpipe"
    namespace: Namespace | None = None
    image: Annotated[str, matching(r"[A-Za-z0-9][\w.:/@-]*", "an image's name")] = IMAGE_TAG
    gpus: Annotated[int, Field(ge=0, lt=1000)] | None = None
    cpus: Count = 4
    memory: Annotated[str, matching(r"[1-9][0-9]*(\.[0-9]+)?[MGT]i?", "a size like 8Gi")] = "8Gi"
    min_replicas: Count = 2
    max_replicas: Count | None = None
    key_secret: Existing | None = None
    hf_secret: Existing | None = None
    models_claim: Existing | None = None
    kserve: bool = False
    public: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.max_replicas and self.max_replicas < self.min_replicas:
            raise ValueError(f"--max-replicas is below --min-replicas, {self.min_replicas}")
        if self.public and not self.kserve:
            raise ValueError("--public needs --kserve; to publish a Deployment, add an Ingress")
        return self


@dataclass(frozen=True)
class Plan:
    """The choices, with what they leave open taken from the spec."""

    choices: Choices
    files: dict[str, bytes]
    """The model repository."""
    gpus: int
    max_replicas: int
    local_weights: list[str]
    models_claim: str | None

    @classmethod
    def of(cls, spec: Spec, choices: Choices) -> Self:
        local = local_weights(spec)
        return cls(
            choices,
            render(spec, StagePlacement(choices.cpus, "cpu" if choices.gpus == 0 else None)),
            _gpus(spec, choices.gpus),
            choices.max_replicas or 2 * choices.min_replicas,
            local,
            choices.models_claim or (f"{choices.name}-models" if local else None),
        )

    @property
    def labels(self) -> dict[str, str]:
        prefix = "app.kubernetes.io"
        return {f"{prefix}/name": "tritonpipe", f"{prefix}/instance": self.choices.name}

    def manifest(self, version: str, kind: str, name: str | None = None, **body: Any) -> Manifest:
        where = {"namespace": self.choices.namespace} if self.choices.namespace else {}
        metadata = {"name": name or self.choices.name, **where, "labels": self.labels}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}

    def notes(self) -> list[str]:
        """What the cluster must have besides the manifests, and what may surprise."""
        notes = []
        if self.choices.image == IMAGE_TAG:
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
        if self.gpus and self.choices.min_replicas == 1:
            notes.append(
                "An update stops a pod to free its GPU, so with one pod it interrupts the service."
            )
        if self.choices.public and not self.choices.key_secret:
            notes.append(
                "warning: all who can reach the cluster's ingress can run inference; "
                "give a --key-secret."
            )
        return notes


def _gpus(spec: Spec, asked: int | None) -> int:
    devices = {p.device for p in spec.pipelines.values() if not isinstance(p, CombinedPipeline)}
    needed = max((int(d.partition(":")[2] or 0) + 1 for d in devices - {"cpu"}), default=0)
    if asked and asked < needed:
        raise ConfigError(f"the spec names cuda:{needed - 1}, so it needs --gpus {needed}")
    return needed if asked is None else asked
