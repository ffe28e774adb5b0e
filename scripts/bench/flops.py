"""How fast this CPU multiplies matrices, and how much multiplying each work is.

`python scripts/bench/flops.py DATA` counts the `gflop` of each entry in works.py. It counts the
matrix products and convolutions of the model as published, with no padding.
"""

import io
import math
import sys
import timeit
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from PIL import Image

import peers
import samples
import works
from tritonpipe.machine import cores

_SIDE, _RUNS = 1024, 20


def matrix_product_rate(precision: str) -> float:
    """GFLOP/s on all cores, in the fastest of torch's kernels for that precision."""
    import torch

    torch.set_num_threads(cores())
    matrix = torch.rand(_SIDE, _SIDE) * 50
    if precision == "int8":
        left, right = matrix.byte(), torch.ops.onednn.qlinear_prepack(matrix.char(), matrix.shape)
        inputs = (left, 1.0, 0, right, torch.ones(1), torch.zeros(1, dtype=torch.long), None)
        output = (1.0, 0, torch.float32, "none", [], "")
        return _rate(lambda: torch.ops.onednn.qlinear_pointwise(*inputs, *output))
    matrix = matrix.to({"fp32": torch.float32, "bf16": torch.bfloat16}[precision])
    packed = torch.ops.mkldnn._reorder_linear_weight(matrix, _SIDE)
    return max(
        _rate(lambda: matrix @ matrix),
        _rate(lambda: torch.ops.mkldnn._linear_pointwise(matrix, packed, None, "none", [], "")),
    )


def _rate(product: Callable[[], object]) -> float:
    """Of the fastest run: on a shared machine, a mean would hold the neighbours' load too."""
    return 2 * _SIDE**3 / min(timeit.repeat(product, number=1, repeat=_RUNS)) / 1e9


def _hub_model(model: str, shapes: Iterable[tuple[int, ...]], dtype: str = "float32") -> float:
    """The mean over inputs of these shapes. Nothing is computed: the tensors hold no values."""
    import torch
    import transformers
    from torch._subclasses import FakeTensorMode
    from torch.utils.flop_counter import FlopCounterMode

    config = transformers.AutoConfig.from_pretrained(model, attn_implementation="eager")
    counts, total = Counter(shapes), 0
    network = getattr(transformers, config.architectures[0])(config).eval()
    with FakeTensorMode(allow_non_fake_inputs=True):
        for shape, count in counts.items():
            with FlopCounterMode(display=False) as counter:
                network(torch.zeros(1, *shape, dtype=getattr(torch, dtype)))
            total += count * counter.get_total_flops()
    return total / counts.total()


def _text_model(model: str, texts: list[str]) -> float:
    import transformers

    rows = transformers.AutoTokenizer.from_pretrained(model)(texts)["input_ids"]
    return _hub_model(model, [(len(row),) for row in rows], "int64")


def _detr(data: Path) -> float:
    sizes = [Image.open(io.BytesIO(file)).size for file in samples.photos(data)]
    scales = [min(800 / min(size), 1333 / max(size)) for size in sizes]
    shapes = [(3, round(h * s), round(w * s)) for (w, h), s in zip(sizes, scales, strict=True)]
    return _hub_model(works.DETR.model, shapes)


def _onnx_file(path: str) -> float:
    import onnx

    graph = onnx.shape_inference.infer_shapes(onnx.load(path), data_prop=True).graph
    shapes = {
        it.name: [d.dim_value for d in it.type.tensor_type.shape.dim] for it in graph.value_info
    }
    shapes |= {weight.name: weight.dims for weight in graph.initializer}
    return sum(
        2 * math.prod(shapes[node.output[0]]) * math.prod(shapes[node.input[1]][1:])
        for node in graph.node
        if node.op_type in ("Conv", "ConvInteger")
    )


def _ssd(data: Path) -> float:
    from torch.utils.flop_counter import FlopCounterMode

    from plain import Ssd

    ssd = Ssd(data, "cpu")
    with FlopCounterMode(display=False) as counter:
        ssd.network([ssd.before(samples.photos(data)[0])])
    return counter.get_total_flops()


def _cascade(data: Path) -> float:
    work, photos = works.CASCADE, samples.photos(data)
    loop = peers.cascade_loop(work, data, "cpu")
    crops = sum(len(loop.run([photo], **work.timed)[0]) for photo in photos) / len(photos)
    each = _hub_model(work.other_pipelines["kinds"]["model"], [(3, 224, 224)])
    return _onnx_file(work.source(data)) + crops * each


def main(data: Path) -> None:
    texts = [text for batch in samples.text_batches(data) for text in batch]
    for work, count in (
        (works.DETR, _detr(data)),
        (works.DISTILBERT, _text_model(works.DISTILBERT.model, samples.sentences(data))),
        (works.YOLOV8, _onnx_file(works.YOLOV8.source(data))),
        (works.SSD, _ssd(data)),
        (works.MINILM, _text_model(works.MINILM.model, texts) * samples.BATCH),
        (works.CASCADE, _cascade(data)),
    ):
        print(f"{work.name}: {count / 1e9:.4g}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
