"""Scores and times our tracker beside those of the `trackers` package, by TrackEval.

A sequence is a folder with gt.txt and det.txt in MOTChallenge's format, and an info.json that
gives its frames, fps, width and height. `trackers` and TrackEval need numpy 2, which the embedded
Triton can't have, so this script runs itself in an environment of their own.
"""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tritonpipe
from tritonpipe import Detection, Detections, Tracker
from tritonpipe.machine import cache_folder

PEERS = {
    "BoT-SORT": "BoTSORTTracker",
    "OC-SORT": "OCSORTTracker",
    "ByteTrack": "ByteTrackTracker",
    "SORT": "SORTTracker",
}
NO_ENVIRONMENT = 3
"""The exit status when the references can't be installed."""
_REFERENCES = ("trackers==2.6.1", "trackeval==1.3.0", "pydantic>=2.14,<3")
_ENVIRONMENT = os.environ.get("TRITONPIPE_TRACKING_ENV") or cache_folder() / "tracking-env"


@dataclass(frozen=True)
class Sequence:
    name: str
    fps: float
    frames: list[Detections]
    truth: np.ndarray
    """The rows of gt.txt, with MOT17's columns."""


def load(folder: Path, every: int, detections: Path | None) -> Sequence:
    """Every Nth frame of a sequence, as if it had been filmed at that lower rate."""
    info = json.loads((folder / "info.json").read_text())
    if detections:
        found = {}
        for line in detections.read_text().splitlines():
            found[json.loads(line)["frame"]] = Detections.from_json(line).detections
    else:
        found = {index: [] for index in range(info["frames"])}
        for frame, _, x, y, w, h, score, *_ in np.loadtxt(
            folder / "det.txt", delimiter=","
        ).tolist():
            found[int(frame) - 1].append(Detection("person", 0, score, (x, y, x + w, y + h)))
    frames = [
        Detections(info["width"], info["height"], tuple(found[index]))
        for index in range(0, info["frames"], every)
    ]
    truth = np.loadtxt(folder / "gt.txt", delimiter=",")
    if truth.shape[1] == 10:  # MOT15 labels only pedestrians, and has a world coordinate there.
        truth[:, 7] = 1
    truth = truth[(truth[:, 0] - 1) % every == 0]
    truth[:, 0] = (truth[:, 0] - 1) // every + 1
    return Sequence(folder.name, info["fps"] / every, frames, truth)


def track(name: str, sequence: Sequence) -> tuple[np.ndarray, float]:
    """A tracker's rows in MOTChallenge's format, and the CPU seconds of its `update` calls."""
    if name in PEERS:
        import trackers

        tracker = getattr(trackers, PEERS[name])(frame_rate=sequence.fps)
        frames = [frame.to_supervision() for frame in sequence.frames]
    else:
        tracker, frames = Tracker(fps=sequence.fps), sequence.frames
    start = time.process_time()
    results = [tracker.update(frame) for frame in frames]
    seconds = time.process_time() - start

    rows = []
    for number, result in enumerate(results, 1):
        if name in PEERS:
            tracked = zip(result.tracker_id, result.xyxy, strict=True)
        else:
            tracked = ((item.track_id, item.box) for item in result.detections)
        for track_id, (x1, y1, x2, y2) in tracked:
            if track_id >= 0:
                rows.append((number, track_id, x1, y1, x2 - x1, y2 - y1, 1, -1, -1, -1))
    return np.array(rows), seconds


def score(sequences: list[Sequence], rows: list[np.ndarray]) -> dict[str, float]:
    """HOTA, IDF1 and MOTA over all sequences, then each sequence's HOTA."""
    import trackeval

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        Path(folder, "tracker", "data").mkdir(parents=True)
        for sequence, tracked in zip(sequences, rows, strict=True):
            np.savetxt(f"{folder}/{sequence.name}.txt", sequence.truth, "%g", ",")
            np.savetxt(f"{folder}/tracker/data/{sequence.name}.txt", tracked, "%g", ",")
        dataset = trackeval.datasets.MotChallenge2DBox(
            {
                "GT_FOLDER": folder,
                "GT_LOC_FORMAT": "{gt_folder}/{seq}.txt",
                "TRACKERS_FOLDER": folder,
                "TRACKERS_TO_EVAL": ["tracker"],
                "SKIP_SPLIT_FOL": True,
                "SEQ_INFO": {sequence.name: len(sequence.frames) for sequence in sequences},
            }
        )
        quiet = ("PRINT_RESULTS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES")
        evaluator = trackeval.Evaluator({**dict.fromkeys(quiet, False), "LOG_ON_ERROR": None})
        metrics = [
            trackeval.metrics.HOTA(),
            trackeval.metrics.Identity(),
            trackeval.metrics.CLEAR(),
        ]
        results = evaluator.evaluate([dataset], metrics)[0][dataset.get_name()]["tracker"]
    each = {name: result["pedestrian"] for name, result in results.items()}
    whole = each.pop("COMBINED_SEQ")
    shares = {
        "HOTA": whole["HOTA"]["HOTA"].mean(),
        "IDF1": whole["Identity"]["IDF1"],
        "MOTA": whole["CLEAR"]["MOTA"],
        **{name: result["HOTA"]["HOTA"].mean() for name, result in each.items()},
    }
    return {name: 100 * float(share) for name, share in shares.items()}


def measure(name: str, sequences: list[Sequence]) -> dict[str, float]:
    track(name, sequences[0])  # Imports and caches are not part of a frame's time.
    rows, seconds = zip(*(track(name, sequence) for sequence in sequences), strict=True)
    frames = sum(len(sequence.frames) for sequence in sequences)
    return {**score(sequences, list(rows)), "CPU ms a frame": 1e3 * sum(seconds) / frames}


def run_in(environment: Path) -> int:
    """Run this script again in `environment`, which is made if need be."""
    python = environment / "bin" / "python"
    try:
        if not python.exists():
            venv.create(environment, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *_REFERENCES], check=True, stdout=2)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"Can't install the references in {environment}: {error}", file=sys.stderr)
        return NO_ENVIRONMENT
    variables = {"PYTHONPATH": str(Path(tritonpipe.__file__).parents[1]), "OMP_NUM_THREADS": "1"}
    # -P keeps this folder off the path, where its modules would hide those of the references.
    command = [python, "-P", __file__, *sys.argv[1:], "--here"]
    return subprocess.run(command, env=os.environ | variables, check=False).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", nargs="+", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use every Nth frame only")
    parser.add_argument(
        "--detections", type=Path, help="from `video --json --classes person`, in place of det.txt"
    )
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--env", type=Path, default=_ENVIRONMENT, help="default: %(default)s")
    parser.add_argument("--here", action="store_true", help="this Python has the references")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    if not args.here:
        return run_in(args.env)

    sequences = [load(folder, args.every, args.detections) for folder in args.sequences]
    table = {name: measure(name, sequences) for name in ("tritonpipe", *args.peers)}
    if args.json:
        print(json.dumps(table))
        return 0
    columns = list(table["tritonpipe"])
    print("| Tracker |", " | ".join(columns), "|\n| --- |" + " --: |" * len(columns))
    for name, row in table.items():
        print(f"| {name} |", " | ".join(f"{value:.1f}" for value in row.values()), "|")
    return 0


if __name__ == "__main__":
    sys.exit(main())
