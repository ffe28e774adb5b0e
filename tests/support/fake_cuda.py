"""Tensors that claim to be on a GPU and hold no data. Mixing them with the CPU's raises."""

from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

import torch
from torch._subclasses.fake_tensor import FakeTensorMode, unset_fake_temporarily

from tritonpipe.networks.engines import cuda_graphs
from tritonpipe.networks.loaders import hub_detector, hub_image, hub_text, torchvision_ssd

CUDA = torch.device("cuda:0")
_READERS_OF_WEIGHTS = [
    (hub_detector, "load_pretrained"),
    (hub_image, "load_pretrained"),
    (hub_text, "load_pretrained"),
    (hub_text, "load_partly"),
    (hub_text, "_state_width"),
    (hub_text, "embedding_head"),
    (hub_text, "_ignores_padding"),
    (torchvision_ssd, "_read_state_dict"),
    (torchvision_ssd, "_ssd300"),
    (torchvision_ssd, "_ssdlite320"),
]


@contextmanager
def fake_cuda():
    with ExitStack() as stack:
        for module, name in _READERS_OF_WEIGHTS:
            stack.enter_context(patch.object(module, name, _on_real_tensors(getattr(module, name))))
        stack.enter_context(patch("torch.jit.load", partial(_load_script, torch.jit.load)))
        stack.enter_context(patch.object(cuda_graphs, "_CudaRecorder", lambda: _run_once))
        stack.enter_context(patch.object(torch.nn.Module, "_apply", _apply))
        stack.enter_context(patch("torch.cuda.amp.common.amp_definitely_not_available", bool))
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        yield


def _on_real_tensors(function):
    def call(*arguments, **options):
        with unset_fake_temporarily():
            return function(*arguments, **options)

    return call


def _load_script(load, path, map_location, **options):
    return _on_real_tensors(load)(path, **options).to(map_location)


def _run_once(run):
    """Stands in for a capture. As there, a pass that reads a tensor's value raises."""
    return lambda: None, run()


def _apply(module, convert, recurse=True):
    """torch's own would write the fake values into the real tensors."""
    for part in module.modules():
        for tensors in (part._parameters, part._buffers):
            for name, tensor in list(tensors.items()):
                tensors[name] = None if tensor is None else convert(tensor.detach())
    return module
