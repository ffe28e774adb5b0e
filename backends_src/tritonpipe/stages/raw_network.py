"""Pictures in; the network's own output tensors out, for `head: raw`."""

import logging
from collections.abc import Sequence

from tritonpipe.contract.settings import DetectorNetwork
from tritonpipe.contract.tensors import Array, Tensor, numpy_type
from tritonpipe.errors import ModelError, blame
from tritonpipe.models.detectors import describe_detector
from tritonpipe.stages.rows import padded, unpack_pictures
from tritonpipe.stages.sample_check import ON_THE_SAMPLE
from tritonpipe.stages.stage import Context, Reply, Request, Stage, check_outputs
from tritonpipe.vision.framing import Picture
from tritonpipe.vision.sample import sample_picture

log = logging.getLogger(__name__)


class RawNetwork(Stage[list[Picture]]):
    def __init__(self, context: Context) -> None:
        from tritonpipe.networks.loaders import load_runner
        from tritonpipe.networks.runtime import claim_device

        settings = DetectorNetwork.from_parameters(context.parameters)
        card = describe_detector(settings, context.models_root, weights=True)
        device = claim_device(context.device, context.threads, card.source.kind)
        self._runner = load_runner(card, settings, context.models_root, device)
        with blame(settings.model):
            self._sources = _match(context.outputs, card.outputs)
            with blame(ON_THE_SAMPLE):
                [reply] = self.run([[sample_picture()]])
            check_outputs(reply, context.outputs)
        self.network = self._runner.runtime.labels(settings, context.models_root)
        log.info("%s, %s", card, self._runner)

    def prepare(self, request: Request) -> list[Picture]:
        return list(unpack_pictures(request))

    def run(self, jobs: Sequence[list[Picture]]) -> list[Reply]:
        from tritonpipe.networks.outputs import require_finite

        pictures = [picture for job in jobs for picture in job]
        rows: dict[int, dict[Tensor, Array]] = {}
        for forward_pass in self._runner.run(pictures):
            declared = {name: forward_pass.outputs[name] for name in self._sources.values()}
            require_finite(declared, logits=declared)  # Any of them may be logits.
            arrays = {tensor: forward_pass.numpy(name) for tensor, name in self._sources.items()}
            for row, index in enumerate(forward_pass.indices):
                rows[index] = {tensor: array[row] for tensor, array in arrays.items()}
        in_order = (rows[index] for index in range(len(pictures)))
        return [self._pack([next(in_order) for _ in job]) for job in jobs]

    def _pack(self, items: list[dict[Tensor, Array]]) -> Reply:
        return {
            tensor.name: padded([item[tensor] for item in items], numpy_type(tensor.datatype))
            for tensor in self._sources
        }


def _match(declared: Sequence[Tensor], offered: Sequence[str]) -> dict[Tensor, str]:
    """By name, less any `:0` from TensorFlow; or by position, if the network has no names."""
    names = {name.removesuffix(":0"): name for name in offered} | {name: name for name in offered}
    if all(tensor.name in names for tensor in declared):
        return {tensor: names[tensor.name] for tensor in declared}
    unnamed = all(name == f"output{index}" for index, name in enumerate(offered))
    if unnamed and len(declared) <= len(offered):
        return dict(zip(declared, offered, strict=False))
    missing = next(tensor.name for tensor in declared if tensor.name not in names)
    raise ModelError(f"it has no output {missing}; it has {', '.join(offered)}")
