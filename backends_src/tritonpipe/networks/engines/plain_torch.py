"""Eager torch, which runs any torch network and opens torch.export and TorchScript files."""

from __future__ import annotations

import io
import json
import logging
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from tritonpipe.errors import ModelError, gist
from tritonpipe.models.sources import ModelSource
from tritonpipe.networks.engines.interface import Engine
from tritonpipe.networks.exported_models import ExportedModel, input_shape

if TYPE_CHECKING:
    from tritonpipe.networks.runtime import Runtime, Traits

_ULTRALYTICS_FILE = "config.txt"
_TORCHVISION_OP = re.compile(rb"ops\.torchvision\.")
_OTHER_THAN_CPU = re.compile(rb'torch\.device\((?!"cpu"\))')

log = logging.getLogger(__name__)


class PlainTorch(Engine):
    name = "torch"
    formats = ("pt2", "torchscript")

    def accepts(self, traits: Traits, runtime: Runtime) -> bool:
        return True

    def open(self, source: ModelSource, runtime: Runtime) -> ExportedModel:
        # A file that calls torchvision's NMS loads only after this import, which takes seconds.
        if _code_contains(source.path, _TORCHVISION_OP):
            import_module("torchvision")
        open_file = _open_pt2 if source.kind == "pt2" else _open_torchscript
        return open_file(source.path, runtime.device)


def _code_contains(path: Path, pattern: re.Pattern[bytes]) -> bool:
    with zipfile.ZipFile(path) as archive:
        code = (archive.read(n) for n in archive.namelist() if n.endswith((".py", ".json")))
        return any(map(pattern.search, code))


def _open_pt2(path: Path, device: torch.device) -> ExportedModel:
    from torch.export.passes import move_to_device_pass

    _refuse_pickles(path)
    extra: dict[str, Any] = {}
    exported = move_to_device_pass(torch.export.load(path, extra_files=extra), device)
    names = exported.graph_signature.user_inputs
    if len(names) != 1:
        raise ModelError(f"expected a picture as its one input, but it takes {len(names)}")
    example = next(node for node in exported.graph.nodes if node.name == names[0]).meta["val"]
    max_batch = None
    if not isinstance(batch := example.shape[0], int):
        upper = batch.node.shape_env.bound_sympy(batch.node.expr).upper
        max_batch = int(upper) if upper < 2**31 else None
    module = exported.module(check_guards=False)  # Guards are Python source from the file.
    _, keywords = exported.call_spec.in_spec.children()
    run = (lambda x: module(**{keywords.context[0]: x})) if keywords.num_leaves else module
    return ExportedModel(
        run, input_shape(example.shape), example.dtype, _metadata(extra), max_batch
    )


def _refuse_pickles(path: Path) -> None:
    """Refuse an archive with pickled objects, which `torch.export.load` would unpickle."""
    with zipfile.ZipFile(path) as archive:
        names = [name.lower() for name in archive.namelist()]
        if "version" in names or not any(name.endswith("/archive_format") for name in names):
            raise ModelError("not an archive of torch.export.save from torch 2.8 or newer")
        for name, member in zip(names, archive.infolist(), strict=True):
            if "/aotinductor/" in name or not _only_tensors(name, archive, member):
                raise ModelError(
                    f"{member.filename} in it holds code or pickled objects, which are never "
                    "loaded; export a network of plain tensors"
                )


def _only_tensors(name: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    if name.endswith("_config.json"):
        payloads = json.loads(archive.read(member))["config"].values()
        return not any(p["use_pickle"] or "_obj_" in p["path_name"] for p in payloads)
    if name.endswith(".pt") and member.file_size:
        try:
            torch.load(io.BytesIO(archive.read(member)), weights_only=True)
        except Exception:  # On any failure here, torch would try again with no restriction.
            return False
    return True


def _open_torchscript(path: Path, device: torch.device) -> ExportedModel:
    with zipfile.ZipFile(path) as archive:
        if not any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise ModelError(
                "a pickled checkpoint, which is never unpickled; export it to ONNX, .pt2 or "
                "TorchScript, or name a torchvision state dict in `weights`"
            )
    extra = {_ULTRALYTICS_FILE: ""}
    module = torch.jit.load(path, map_location=device, _extra_files=extra).eval()
    if device.type != "cpu" or _code_contains(path, _OTHER_THAN_CPU):
        _replace_devices(module, device)
    dtype = next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)

    def run(pixels: Tensor) -> Any:
        # On a GPU, TorchScript's optimiser would compile kernels for seconds at each new shape.
        with torch.jit.optimized_execution(device.type == "cpu"):  # type: ignore[attr-defined]
            return module(pixels)

    metadata = _metadata(extra)
    match metadata:
        case {"imgsz": [int(height), int(width)]} | {"shape": [_, 3, int(height), int(width)]}:
            return ExportedModel(run, (None, None, height, width), dtype, metadata)
    return ExportedModel(run, (None,) * 4, dtype, metadata)


def _replace_devices(module: Any, device: torch.device) -> None:
    """Tracing writes its device into the code, where `map_location` does not reach.

    torch has no public API for this. If the private one has changed, the code stays as it is.
    """
    try:
        for part in module.modules():
            for method in part._c._method_names():
                graph = part._c._get_method(method).graph
                torch._C._jit_pass_inline(graph)
                torch._C._jit_pass_constant_propagation_immutable_types(graph)  # type: ignore[attr-defined]
                for node in graph.findAllNodes("prim::Constant"):
                    if node.output().type().kind() == "DeviceObjType":
                        node.s_("value", str(device))
    except (AttributeError, TypeError) as error:
        log.warning("warning: can't replace the devices that its code names: %s", gist(error))


def _metadata(extra_files: Mapping[str, Any]) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(extra_files.get(_ULTRALYTICS_FILE) or "{}"))
    return {}
