"""Names each source's output files, and refuses those that can't or must not be written."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from tritonpipe.errors import InvalidInput
from tritonpipe.video.job import VideoJob
from tritonpipe.video.locations import Location, parse_location

_MP4 = (".mp4", ".m4v", ".mov")
_MAX_STEM = 48
"""At four bytes a character, this leaves room in a file name of 255 bytes."""


def jobs_for(sources: Sequence[str], job: VideoJob) -> dict[str, VideoJob]:
    """A copy of `job` for each source, with outputs of its own, by a name with no password."""
    locations = [parse_location(source) for source in sources]
    stems = [_stem(location) for location in locations]
    repeats = Counter(map(str.casefold, stems))
    taken = set(repeats)
    jobs: dict[str, VideoJob] = {}
    for source, location, stem in zip(sources, locations, stems, strict=True):
        if repeats[stem.casefold()] > 1:  # Some file systems ignore case.
            stem = next(new for n in count(1) if (new := f"{stem}-{n}").casefold() not in taken)
            taken.add(stem.casefold())
        name, copies = location.name, count(2)
        while name in jobs:
            name = f"{location.name}#{next(copies)}"
        out, mot = _target(job.out, stem, ".mp4"), _target(job.mot, stem, ".txt")
        jobs[name] = replace(job, source=source, out=out, mot=mot)
    return jobs


def _stem(location: Location) -> str:
    if location.path:
        return location.path.stem[:_MAX_STEM]
    host_and_path = location.name.partition("://")[2].partition("?")[0]
    return "-".join(re.findall(r"\w+", host_and_path))[:_MAX_STEM] or "stream"


def _target(given: str | os.PathLike[str] | None, stem: str, suffix: str) -> Path | None:
    if not given:
        return None
    if (path := Path(given)).is_dir() or not path.suffix:
        return path / f"{stem}{suffix}"
    return path.with_name(f"{path.stem}-{stem}{path.suffix}")


def check_outputs(jobs: Iterable[VideoJob]) -> None:
    """No output may be any job's source, or another output. Nothing is touched."""
    jobs = list(jobs)
    sources = {_identity(path) for job in jobs if (path := parse_location(job.source).path)}
    outputs = set()
    for job in jobs:
        for given, check_kind in ((job.out, _check_mp4), (job.mot, _check_text)):
            if not given:
                continue
            # Resolve folders that don't exist yet too: `new/../source.mp4` is the source.
            out, real = Path(given), Path(os.path.realpath(given))
            if (identity := _identity(real)) in sources:
                raise InvalidInput(
                    f"{out} is the source itself; choose another name for the output"
                )
            if identity in outputs:
                raise InvalidInput(f"{out} would be written twice; give each output its own name")
            outputs.add(identity)
            check_kind(out, real)
            nearest = next(path for path in (real, *real.parents) if path.exists())
            if not os.access(nearest, os.W_OK) or (nearest != real and not nearest.is_dir()):
                raise InvalidInput(f"can't write {out}: {nearest} is read-only, or is not a folder")


def _identity(path: Path) -> object:
    """Equal for all names of one file, whether or not it exists."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _check_mp4(out: Path, real: Path) -> None:
    if (real.exists() and not real.is_file()) or out.suffix.lower() not in _MP4:
        raise InvalidInput(f"{out}: the output is an MP4 file, so expected a name like out.mp4")


def _check_text(out: Path, real: Path) -> None:
    if real.is_file():
        # With its name forgotten, `--mot a.mp4 b.mp4` would destroy a recording.
        with real.open("rb") as file:
            if b"\0" in file.read(4096):
                raise InvalidInput(f"{out} is not a text file, so tracks are not written over it")
    elif real.exists():
        raise InvalidInput(f"{out}: tracks go in a text file, so expected a name like tracks.txt")
