"""Opens ONNX, torch.export and TorchScript files, and gives them one way to be called."""

import io
import json
import warnings
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree

from tritonpipe.errors import ModelError, TritonpipeError, gist, needs_extra
from tritonpipe.models.sources import ModelSource
from tritonpipe.networks.engines.cuda_graphs import Outputs

_ONNX_TYPES = {"float": torch.float32, "float16": torch.float16, "uint8": torch.uint8}
_ULTRALYTICS_FILE = "config.txt"


@dataclass(frozen=True)
class Program:
    run: Callable[[Tensor], Any]
    shape: tuple[int | None, ...]
    """Of its input, as far as the file says."""
    dtype: torch.dtype
    metadata: Mapping[str, Any]
    max_batch: int | None = None

    def __call__(self, pixels: Tensor, channels_last: bool) -> Outputs:
        """Run on [B,3,H,W]. Outputs that have no name get `output0`, `output1`…"""
        if self.dtype == torch.uint8:
            pixels = pixels.round().clamp(0, 255)
        pixels = pixels.permute(0, 2, 3, 1) if channels_last else pixels
        leaves, _ = _pytree.tree_flatten_with_path(self.run(pixels.to(self.dtype).contiguous()))
        outputs: Outputs = {}
        for path, value in leaves:
            key = (
                getattr(path[-1], "key", None) or getattr(path[-1], "name", None) if path else None
            )
            if isinstance(value, Tensor):
                outputs[key if key and key not in outputs else f"output{len(outputs)}"] = value
        return outputs


def open_program(
    source: ModelSource, device: torch.device, threads: int | None = None, tf32: bool = False
) -> Program:
    """`threads` and `tf32` are for ONNX Runtime, which by default has as many threads as torch."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if source.kind == "onnx":
                return _onnx(source.path, device, threads or torch.get_num_threads(), tf32)
            _register_torchvision_ops(source.path)
            return {"pt2": _pt2, "torchscript": _torchscript}[source.kind](source.path, device)
    except TritonpipeError:
        raise
    except Exception as error:
        raise ModelError(f"not a readable {source.kind} file: {gist(error)}") from error


def _register_torchvision_ops(path: Path) -> None:
    """A file that calls torchvision's NMS loads only after that import, which takes seconds."""
    with zipfile.ZipFile(path) as archive:
        code = (archive.read(n) for n in archive.namelist() if n.endswith((".py", ".json")))
        if any(b"ops.torchvision." in text for text in code):
            import_module("torchvision")


def _onnx(path: Path, device: torch.device, threads: int, tf32: bool) -> Program:
    with needs_extra("onnx"):
        import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    providers: list[Any] = ["CPUExecutionProvider"]
    if device.type == "cuda":
        cuda = {"device_id": device.index, "use_tf32": int(tf32)}
        providers.insert(0, ("CUDAExecutionProvider", cuda))
    # With its fallback, a CUDA error would move the session to the CPU for good.
    session = onnxruntime.InferenceSession(path, options, providers, enable_fallback=0)

    picture, *masks = session.get_inputs()
    if others := [mask.name for mask in masks if mask.name != "pixel_mask"]:
        raise ModelError(f"expected a picture as its one input, but it also takes {others[0]}")
    names = [output.name for output in session.get_outputs()]

    def run(pixels: Tensor) -> Outputs:
        feed = {picture.name: pixels.cpu().numpy()}
        for mask in masks:
            sides = zip(mask.shape[1:], pixels.shape[2:], strict=True)
            shape = [fixed if isinstance(fixed, int) else side for fixed, side in sides]
            feed[mask.name] = torch.ones(len(pixels), *shape, dtype=torch.int64).numpy()
        values = session.run(names, feed)
        return {name: torch.from_numpy(value) for name, value in zip(names, values, strict=True)}

    dtype = _ONNX_TYPES[picture.type.removeprefix("tensor(").removesuffix(")")]
    return Program(run, _fixed(picture.shape), dtype, session.get_modelmeta().custom_metadata_map)


def _pt2(path: Path, device: torch.device) -> Program:
    from torch.export.passes import move_to_device_pass

    _refuse_pickles(path)
    extra: dict[str, Any] = {}
    program = move_to_device_pass(torch.export.load(path, extra_files=extra), device)
    names = program.graph_signature.user_inputs
    if len(names) != 1:
        raise ModelError(f"expected a picture as its one input, but it takes {len(names)}")
    example = next(node for node in program.graph.nodes if node.name == names[0]).meta["val"]
    max_batch = None
    if not isinstance(batch := example.shape[0], int):
        upper = batch.node.shape_env.bound_sympy(batch.node.expr).upper
        max_batch = int(upper) if upper < 2**31 else None
    module = program.module(check_guards=False)  # Guards are Python source from the file.
    _, keywords = program.call_spec.in_spec.children()
    run = (lambda x: module(**{keywords.context[0]: x})) if keywords.num_leaves else module
    return Program(run, _fixed(example.shape), example.dtype, _metadata(extra), max_batch)


def _refuse_pickles(path: Path) -> None:
    """`torch.export.load` unpickles whatever an archive holds, so look first."""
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


def _torchscript(path: Path, device: torch.device) -> Program:
    with zipfile.ZipFile(path) as archive:
        if not any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise ModelError(
                "a pickled checkpoint, which is never unpickled; export it to ONNX, .pt2 or "
                "TorchScript, or name a torchvision state dict in `weights`"
            )
    extra = {_ULTRALYTICS_FILE: ""}
    module = torch.jit.load(path, map_location=device, _extra_files=extra).eval()
    _replace_devices(module, device)
    dtype = next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)

    def run(pixels: Tensor) -> Any:
        # On a GPU, TorchScript's optimiser would compile kernels for seconds at each new shape.
        with torch.jit.optimized_execution(device.type == "cpu"):  # type: ignore[attr-defined]
            return module(pixels)

    metadata = _metadata(extra)
    match metadata:
        case {"imgsz": [int(height), int(width)]} | {"shape": [_, 3, int(height), int(width)]}:
            return Program(run, (None, None, height, width), dtype, metadata)
    return Program(run, (None,) * 4, dtype, metadata)


def _replace_devices(module: Any, device: torch.device) -> None:
    """Tracing writes its device into the code, where `map_location` does not reach."""
    for part in module.modules():
        for method in part._c._method_names():
            graph = part._c._get_method(method).graph
            torch._C._jit_pass_inline(graph)
            torch._C._jit_pass_constant_propagation_immutable_types(graph)  # type: ignore[attr-defined]
            for node in graph.findAllNodes("prim::Constant"):
                if node.output().type().kind() == "DeviceObjType":
                    node.s_("value", str(device))


def _metadata(extra_files: Mapping[str, Any]) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(extra_files.get(_ULTRALYTICS_FILE) or "{}"))
    return {}


def _fixed(shape: Any) -> tuple[int | None, ...]:
    if len(shape) != 4:
        raise ModelError(f"expected an input [B, 3, H, W] or [B, H, W, 3], got {list(shape)}")
    return tuple(side if isinstance(side, int) and side > 0 else None for side in shape)
