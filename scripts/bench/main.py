"""Measures tritonpipe beside its peers, and rewrites the figures in the docs and the README."""

import argparse
import os
import re
import signal
from dataclasses import replace
from pathlib import Path

import environments
import footprint
import lineup
import pages
import postprocess
import stream
import tables
from race import race
from tritonpipe.machine import cores
from works import WORKS

SMALL_PARTS = {"footprint": footprint, "postprocess": postprocess, "stream": stream}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*WORKS, *SMALL_PARTS], help="default: all")
    parser.add_argument("--strongest", action="store_true", help="only us and the strongest peers")
    parser.add_argument("--data", type=Path, default=pages.ROOT.parent / "shared" / "data")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, help="default: 3 to 5, by the work")
    parser.add_argument("--quick", action="store_true", help="one short round, unscored, unsaved")
    parser.add_argument("--unscored", metavar="WHY", help="leave accuracy out, and note this")
    options = parser.parse_args()
    data, device = options.data.resolve(), options.device
    if not (data / "coco").is_dir():
        parser.error(f"there is no test data in {data}; docs/performance.md says what is needed")
    if options.unscored and device == "cpu":
        parser.error("--unscored is for --device cuda; the README's table needs a CPU's accuracy")
    parts = options.only or [
        *WORKS,
        *(() if options.strongest or device == "cuda" else SMALL_PARTS),
    ]

    # First, since a process that has torch loaded would take a share of its pages off the PSS.
    for name in filter(parts.__contains__, SMALL_PARTS):
        print(text := SMALL_PARTS[name].measure(data, device), end="\n\n", flush=True)
        if not options.quick:
            pages.replace_section(name, text)
    kind, machine = _machine(device)
    if options.unscored:
        machine += f", {options.unscored}"
    for name in filter(parts.__contains__, WORKS):
        work = replace(WORKS[name], rounds=options.rounds or WORKS[name].rounds)
        if options.quick:
            work = replace(work, crowd=2 * work.clients, rounds=options.rounds or 1)
        entrants = lineup.entrants(work, kind, options.strongest)
        scored = not (options.quick or options.unscored)
        results, gflops = race(work, entrants, data, device, scored)
        versions = {each.package: environments.version(each.package) for each in entrants}
        measurement = tables.Measurement(machine, versions, gflops, results)
        print(tables.figures({name: measurement}), end="\n\n", flush=True)
        if not options.quick:
            pages.record(kind, name, measurement)


def _machine(device: str) -> tuple[str, str]:
    """Its kind, and its description."""
    import torch

    from tritonpipe.networks.cpu_features import has_fast_int8, has_native_bf16

    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    bf16 = has_native_bf16()
    traits = [torch.backends.cpu.get_cpu_capability(), "native BF16" if bf16 else "no native BF16"]
    traits.append("fast int8" if has_fast_int8() else "no fast int8")
    traits += [f"`ONEDNN_MAX_CPU_ISA={limit}`"] if limit else []
    cpu = f"{cores()} cores of {name[1] if name else 'a CPU'} ({', '.join(traits)})"
    if device == "cuda":
        return lineup.CUDA, f"{torch.cuda.get_device_name()} and {cpu}"
    return lineup.BF16 if bf16 else lineup.FP32, cpu


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that every server is stopped.
    main()
