"""Builds and saves the manifests: a Deployment and its companions, or a KServe InferenceService."""

import re
from pathlib import Path

import yaml

from tritonpipe.deploy.config_map import config_map
from tritonpipe.deploy.plan import Manifest, Plan
from tritonpipe.deploy.pod import PORTS, STARTUP_SECONDS, pod_spec, served_ports
from tritonpipe.errors import InvalidInput

_CPU_PERCENT = 70
_SCRAPE = {"prometheus.io/scrape": "true", "prometheus.io/port": str(PORTS["metrics"])}
# By default an update starts a new pod first, which waits for ever if no GPU is free.
_STOP_BEFORE_START = {
    "type": "RollingUpdate",
    "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1},
}
HEADING = "# Written by `tritonpipe deploy`.\n"


def manifests(plan: Plan) -> list[Manifest]:
    kinds = (_deployment, _service, _disruption_budget, _autoscaler)
    return [config_map(plan), *(k(plan) for k in ([_kserve] if plan.options.kserve else kinds))]


def to_yaml(documents: list[Manifest]) -> str:
    return HEADING + yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False)


def save(text: str, out: Path, name: str) -> Path:
    """Write to `out`, a file or a folder for `name`.yaml. Overwrites only our own manifests."""
    path = out / f"{name}.yaml" if out.is_dir() or not out.suffix else out
    earlier = path.read_bytes() if path.is_file() else b""
    if earlier and HEADING.strip().encode() not in earlier:
        raise InvalidInput(f"{path} is not from `tritonpipe deploy`; choose another --out")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def _deployment(plan: Plan) -> Manifest:
    ports = [{"name": name, "containerPort": port} for name, port in served_ports(plan).items()]
    template = {
        "metadata": {"labels": plan.labels, "annotations": _SCRAPE},
        "spec": pod_spec(plan, "triton", ports),
    }
    # No `replicas`: each apply would undo the autoscaler's work.
    spec = {
        "selector": {"matchLabels": plan.labels},
        **({"strategy": _STOP_BEFORE_START} if plan.gpus else {}),
        # The default of 10 minutes would report a failure while a pod pulls the image or loads.
        "progressDeadlineSeconds": 2 * STARTUP_SECONDS,
        "template": template,
    }
    return plan.manifest("apps/v1", "Deployment", spec=spec)


def _service(plan: Plan) -> Manifest:
    ports = [
        {"name": name, "port": port, "targetPort": name}
        for name, port in served_ports(plan).items()
    ]
    return plan.manifest("v1", "Service", spec={"selector": plan.labels, "ports": ports})


def _disruption_budget(plan: Plan) -> Manifest:
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": plan.labels}}
    return plan.manifest("policy/v1", "PodDisruptionBudget", spec=spec)


def _autoscaler(plan: Plan) -> Manifest:
    target = {"type": "Utilization", "averageUtilization": _CPU_PERCENT}
    spec = {
        "scaleTargetRef": {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "name": plan.options.name,
        },
        "minReplicas": plan.options.min_replicas,
        "maxReplicas": plan.max_replicas,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    }
    return plan.manifest("autoscaling/v2", "HorizontalPodAutoscaler", spec=spec)


def _kserve(plan: Plan) -> Manifest:
    ports = [{"containerPort": PORTS["http"], "protocol": "TCP"}]
    # KServe takes a custom container to speak its v1 protocol, unless this variable says otherwise.
    protocol = {"name": "PROTOCOL", "value": "v2"}
    predictor = {
        "minReplicas": plan.options.min_replicas,
        "maxReplicas": plan.max_replicas,
        "scaleMetric": "cpu",
        "scaleTarget": _CPU_PERCENT,
        **({"deploymentStrategy": _STOP_BEFORE_START} if plan.gpus else {}),
        **pod_spec(plan, "kserve-container", ports, [protocol]),
    }
    found = plan.manifest(
        "serving.kserve.io/v1beta1", "InferenceService", spec={"predictor": predictor}
    )
    # KServe's other mode, Knative, allows only a subset of a pod's fields.
    mode = {"serving.kserve.io/deploymentMode": "Standard"}
    found["metadata"]["annotations"] = mode | _SCRAPE
    if not plan.options.public:  # Without this label, KServe adds a route from outside the cluster.
        found["metadata"]["labels"]["networking.kserve.io/visibility"] = "cluster-local"
    return found


class _Dumper(yaml.SafeDumper):
    """Writes readable YAML: multi-line strings as blocks, and no anchors."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        if "\n" in value:
            style = "|"
        elif tag.endswith(":str") and re.fullmatch(r"[yYnN]|[0-9][0-9a-fA-Fox._-]*", value):
            style = '"'  # Kubernetes would read these as a boolean or a number.
        return super().represent_scalar(tag, value, style)
