"""The weights that a pod can't download."""

import os
from pathlib import Path

from tritonpipe.models.sources import _HUB_ID, _KIND_BY_SUFFIX, TORCHVISION, models_root
from tritonpipe.repository.spec import CombinedPipeline, Spec
from tritonpipe.repository.user_files import portable


def local_weights(spec: Spec) -> list[str]:
    """By their paths from the models' folder. They need not be on this machine."""
    root, names = models_root(default=spec.folder), set()
    for pipeline in spec.pipelines.values():
        if not isinstance(pipeline, CombinedPipeline) and _is_local(pipeline.model, root):
            names.add(pipeline.model)
        if weights := getattr(pipeline, "weights", None):
            names.add(weights)
    return sorted({os.path.normpath(portable(name, spec.folder)) for name in names})


def _is_local(model: str, root: Path) -> bool:
    if model.startswith(TORCHVISION):
        return False
    is_file = Path(model).suffix.lower() in _KIND_BY_SUFFIX
    return is_file or (root / model).exists() or not _HUB_ID.fullmatch(model)
