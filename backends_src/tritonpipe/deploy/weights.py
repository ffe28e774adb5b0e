"""The weights that a pod can't download."""

import os

from tritonpipe.models.sources import is_local, models_root
from tritonpipe.repository.spec import CombinedPipeline, Spec
from tritonpipe.repository.user_files import portable


def local_weights(spec: Spec) -> list[str]:
    """By their paths from the models' folder. They need not be on this machine."""
    root, names = models_root(default=spec.folder), set()
    for pipeline in spec.pipelines.values():
        if not isinstance(pipeline, CombinedPipeline) and is_local(pipeline.model, root):
            names.add(pipeline.model)
        if weights := getattr(pipeline, "weights", None):
            names.add(weights)
    return sorted({os.path.normpath(portable(name, spec.folder)) for name in names})
