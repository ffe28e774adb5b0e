"""Loads a transformers folder. It runs none of the folder's code, and refuses missing weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig
from transformers.utils import logging

from tritonpipe.errors import ModelError, gist


def load_config(folder: Path, task: str) -> Any:
    with _loading(task):
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)


def load_pretrained(auto_class: Any, folder: Path, task: str) -> Any:
    return load_partly(auto_class, folder, task)[0]


def load_partly(auto_class: Any, folder: Path, task: str, *optional: str) -> tuple[Any, list[str]]:
    """The model, and the weights that it lacks. Only those with an `optional` prefix may lack."""
    with _loading(task):
        model, report = auto_class.from_pretrained(
            folder,
            dtype=torch.float32,
            trust_remote_code=False,
            use_kernels=False,  # Or it would fetch code from the hub, and run that.
            weights_only=True,
            output_loading_info=True,
        )
    # transformers fills the gaps with random numbers, and the answers would look plausible.
    missing = sorted(key for key in report["missing_keys"] if "num_batches" not in key)
    if needed := [key for key in missing if not key.startswith(optional)]:
        raise ModelError(f"not a trained {task} model: it has no weights for {needed[0]}")
    # Left in the file's mapping, a few weights would keep all the replaced ones in memory too.
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()
    return model.eval().requires_grad_(False), missing


@contextmanager
def _loading(task: str) -> Iterator[None]:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # Every file format underneath has errors of its own.
        raise ModelError(f"can't load it as a {task} model: {gist(error)}") from error
