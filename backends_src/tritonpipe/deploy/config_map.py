"""The model repository as a ConfigMap. It holds no weights, so it is small."""

import hashlib
import re

from tritonpipe.deploy.plan import Manifest, Plan
from tritonpipe.errors import ConfigError

MOUNT_PATH = "/etc/tritonpipe"
# The repository is in a subfolder, as Kubernetes keeps folders of its own at the volume's top.
_FOLDER = "model_repository"
REPOSITORY_PATH = f"{MOUNT_PATH}/{_FOLDER}"
_MOST_BYTES = 2**20


def config_map(plan: Plan) -> Manifest:
    if (size := sum(map(len, plan.files.values()))) > _MOST_BYTES:
        raise ConfigError(
            f"the repository has {size} bytes, and a ConfigMap holds {_MOST_BYTES}; "
            "deploy the pipelines in several specs, or shorten their label files"
        )
    data = {key: plan.files[path].decode() for path, key in _keys(plan).items()}
    return plan.manifest("v1", "ConfigMap", _name(plan), immutable=True, data=data)


def volume_source(plan: Plan) -> Manifest:
    items = [{"key": key, "path": f"{_FOLDER}/{path}"} for path, key in _keys(plan).items()]
    return {"configMap": {"name": _name(plan), "items": items}}


def _name(plan: Plan) -> str:
    """The name has a hash of the content, so a change rolls the pods, and old pods keep theirs."""
    digest = hashlib.sha256(repr(sorted(plan.files.items())).encode()).hexdigest()
    return f"{plan.options.name}-{digest[:10]}"


def _keys(plan: Plan) -> dict[str, str]:
    """A ConfigMap key for each path. Keys can't hold slashes, so a number keeps them unique."""
    return {
        path: f"{number:03}-{re.sub(r'[^A-Za-z0-9_.-]', '_', path)[-200:]}"
        for number, path in enumerate(sorted(plan.files))
    }
