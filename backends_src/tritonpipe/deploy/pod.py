"""The pod spec of one replica: our image, with its probes, resources and volumes."""

from collections.abc import Mapping, Sequence

from tritonpipe.contract import container_image
from tritonpipe.contract.access import API_KEY_VARIABLE
from tritonpipe.deploy import config_map
from tritonpipe.deploy.plan import Manifest, Plan

PORTS = {"http": 8000, "grpc": 8001, "metrics": 8002}
_GPU = "nvidia.com/gpu"
_DRAIN_SECONDS = 5
"""Time for the Service to stop sending requests to a pod that is terminating."""
STARTUP_SECONDS = 900
"""Time for a new pod to download its weights and load them."""


def served_ports(plan: Plan) -> dict[str, int]:
    return PORTS | ({"rest": container_image.REST_PORT} if plan.options.rest else {})


def pod_spec(
    plan: Plan, container_name: str, ports: list[Manifest], variables: Sequence[Manifest] = ()
) -> Manifest:
    shared_memory = {"medium": "Memory", "sizeLimit": f"{container_image.SHARED_MEMORY_GIB}Gi"}
    volumes: dict[str, tuple[str, Manifest]] = {
        "repository": (config_map.MOUNT_PATH, config_map.volume_source(plan)),
        "shared-memory": ("/dev/shm", {"emptyDir": shared_memory}),
        "cache": (container_image.CACHE_PATH, {"emptyDir": {}}),
    }
    if plan.models_claim:
        claim = {"claimName": plan.models_claim, "readOnly": True}
        volumes["models"] = (container_image.MODELS_PATH, {"persistentVolumeClaim": claim})
    env = [*variables, *_secret_variables(plan)]
    rest = ["--rest"] if plan.options.rest else []
    container = {
        "name": container_name,
        "image": plan.options.image,
        # No `command`: it would replace the image's entry point, which sets CUDA up.
        "args": [*container_image.serve_arguments(config_map.REPOSITORY_PATH), *rest],
        **({"env": env} if env else {}),
        "ports": ports,
        "resources": _resources(plan),
        **_probes(plan),
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", str(_DRAIN_SECONDS)]}}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": name, "mountPath": path} for name, (path, _) in volumes.items()],
    }
    tolerations = [{"key": _GPU, "operator": "Exists", "effect": "NoSchedule"}]
    return {
        "containers": [container],
        "terminationGracePeriodSeconds": _DRAIN_SECONDS + container_image.STOP_SECONDS,
        "automountServiceAccountToken": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": container_image.USER_ID,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        **({"tolerations": tolerations} if plan.gpus else {}),
        "volumes": [{"name": name, **source} for name, (_, source) in volumes.items()],
    }


def _secret_variables(plan: Plan) -> list[Manifest]:
    sources = {
        API_KEY_VARIABLE: {"name": plan.options.key_secret, "key": "api-key"},
        container_image.HUB_TOKEN_VARIABLE: {"name": plan.options.hf_secret, "key": "hf-token"},
    }
    return [
        {"name": variable, "valueFrom": {"secretKeyRef": source}}
        for variable, source in sources.items()
        if source["name"]
    ]


def _resources(plan: Plan) -> Manifest:
    # The stages size their thread pools by the CPU limit; with none they would take the node's.
    amounts = {"cpu": str(plan.options.cpus), "memory": plan.options.memory}
    return {"requests": amounts, "limits": amounts | ({_GPU: str(plan.gpus)} if plan.gpus else {})}


def _probes(plan: Plan) -> Mapping[str, Manifest]:
    def probe(route: str, period: int, fail_after: int, port: str = "http") -> Manifest:
        return {
            "httpGet": {"path": route, "port": served_ports(plan)[port]},
            "periodSeconds": period,
            "timeoutSeconds": period,
            "failureThreshold": fail_after // period,
        }

    # The REST API starts after Triton, and its health includes Triton's.
    route, port = (
        ("/health", "rest") if plan.options.rest else (container_image.READY_ROUTE, "http")
    )
    return {
        "startupProbe": probe(route, 5, fail_after=STARTUP_SECONDS, port=port),
        "readinessProbe": probe(container_image.READY_ROUTE, 2, fail_after=4),
        # `serve` restarts a failed Triton itself, and must be given the time.
        "livenessProbe": probe(container_image.LIVE_ROUTE, 10, fail_after=300),
    }
