"""Measures tritonpipe beside its peers, and rewrites the figures in docs/performance.md."""

import argparse
import re
import signal
import sys
from importlib.metadata import version
from pathlib import Path

import footprint
import postprocess
import stream
import tables
from race import race
from tritonpipe.machine import cores
from works import WORKS

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs" / "performance.md"
SMALL_PARTS = {"footprint": footprint, "postprocess": postprocess, "stream": stream}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*WORKS, *SMALL_PARTS], help="default: all")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, help="default: 4 for DETR, 16 for the others")
    parser.add_argument("--quick", action="store_true", help="no accuracy, and write nothing")
    options = parser.parse_args()
    data, device = options.data.resolve(), options.device
    if not (data / "coco").is_dir():
        parser.error(f"there is no test data in {data}; docs/performance.md says what is needed")
    parts = options.only or [*WORKS, *(SMALL_PARTS if device == "cpu" else ())]

    def publish(section: str, text: str, whole: bool = True) -> None:
        print(text, end="\n\n", flush=True)
        if whole and not options.quick:
            marked = re.compile(rf"(?<=<!-- {section} -->\n).*?(?=<!-- /{section} -->)", re.DOTALL)
            PAGE.write_text(marked.sub(lambda _: f"{text}\n", PAGE.read_text()))

    # First, since a process that has torch loaded would take a share of its pages off the PSS.
    for name, part in SMALL_PARTS.items():
        if name in parts:
            publish(name, part.measure(data, device))
    results = {}
    for name, work in WORKS.items():
        if name in parts:
            rounds = options.rounds or work.rounds
            results[name] = race(work, data, device, rounds, accuracy=not options.quick)
            print(tables.figures({name: results[name]}), file=sys.stderr)
    if results:
        picture, whole = f"performance-{device}.png", len(results) == len(WORKS)
        if whole and not options.quick:
            tables.chart(results, PAGE.with_name(picture))
        blocks = [_hardware(device), f"![Throughput]({picture})", tables.figures(results)]
        publish(device, "\n\n".join([*blocks, tables.ratios(results)]), whole)


def _hardware(device: str) -> str:
    import torch

    from tritonpipe.networks.runtime import has_native_bf16

    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    vectors = torch.backends.cpu.get_cpu_capability()
    bf16 = "native BF16" if has_native_bf16() else "no native BF16"
    cpu = f"{cores()} cores of {name[1] if name else 'a CPU'} ({vectors}, {bf16})"
    gpu = f"{torch.cuda.get_device_name()} and " if device == "cuda" else ""
    libraries = ("torch", "transformers", "onnxruntime", "litserve")
    versions = ", ".join(f"{library} {version(library)}" for library in libraries)
    return f"Measured on {gpu}{cpu}, with {versions}."


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that every server is stopped.
    main()
