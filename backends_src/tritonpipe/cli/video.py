from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from tritonpipe.cli import detection_flags as rule
from tritonpipe.cli.connection import connect
from tritonpipe.cli.flags import ApiKey, AsJson, ModelName, SpecFile, Url
from tritonpipe.cli.terminal import complain, err, print_json, printable, say, with_progress
from tritonpipe.cli.terminal import out as stdout
from tritonpipe.client.client import Client
from tritonpipe.client.options import DetectOptions
from tritonpipe.errors import InvalidInput, TritonpipeError, gist, needs_extra
from tritonpipe.tasks.task import DETECTOR
from tritonpipe.video.job import Coordinates, VideoJob
from tritonpipe.video.outputs import check_outputs, jobs_for
from tritonpipe.video.summary import Summary

Connection = AbstractContextManager[tuple[Client, str]]
_FORMS = {"--line": "NAME=x1,y1,x2,y2", "--zone": "NAME=x1,y1,x2,y2,x3,y3,..."}


def command(
    context: Context,
    sources: Annotated[
        list[str], Argument(help="Video files, or file://, http:// or rtsp:// URIs.")
    ],
    out: Annotated[
        Path | None,
        Option(help="The annotated video, as MP4. Several sources each get one, named after it."),
    ] = None,
    track: Annotated[
        bool, Option("--track", help="Give each object an id that it keeps between frames.")
    ] = False,
    line: Annotated[
        list[str] | None,
        Option(metavar=_FORMS["--line"], help="Count crossings. Repeats, and implies --track."),
    ] = None,
    zone: Annotated[
        list[str] | None,
        Option(metavar=_FORMS["--zone"], help="Count and time visits. Likewise."),
    ] = None,
    mot: Annotated[
        Path | None, Option(help="The boxes as MOTChallenge text; ids need --track.")
    ] = None,
    every: Annotated[int, Option(min=1, help="Infer on every Nth frame only.")] = 1,
    limit: Annotated[int | None, Option(min=1, help="Stop after this many frames.")] = None,
    count: Annotated[
        str | None,
        Option(help="What the banner counts, with commas.", show_default="persons,vehicles"),
    ] = None,
    reconnect: Annotated[
        float, Option(min=0, help="Seconds to wait for a lost live source.")
    ] = VideoJob.reconnect,
    score_threshold: rule.ScoreThreshold = None,
    iou_threshold: rule.IouThreshold = None,
    top_k: rule.TopK = None,
    min_width: rule.MinSide = None,
    min_height: rule.MinSide = None,
    classes: rule.Classes = None,
    class_agnostic: rule.ClassAgnostic = False,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
    model: ModelName = None,
    spec: SpecFile = None,
) -> None:
    """Find, track and count objects in videos or live streams."""
    lines, zones = _coordinates("--line", line), _coordinates("--zone", zone)
    job = VideoJob(sources[0], out, every, limit, count, reconnect, say, track, lines, zones, mot)
    options, connection = rule.detect_options(context), connect(DETECTOR, url, spec, model, api_key)
    if len(sources) == 1:
        _run_one(job, connection, options, as_json)
    else:
        _run_several(jobs_for(sources, job), connection, options, as_json)


def _coordinates(flag: str, values: list[str] | None) -> Coordinates:
    by_name = {}
    for value in values or ():
        name, _, numbers = (part.strip() for part in value.rpartition("="))
        try:
            coordinates = [float(number) for number in numbers.split(",")]
        except ValueError:
            coordinates = []
        if not name or not coordinates:
            raise InvalidInput(f"{flag} {value}: expected {_FORMS[flag]}, with numbers in pixels")
        if name in by_name:
            raise InvalidInput(f'{flag}: the name "{name}" is given twice')
        by_name[name] = coordinates
    return by_name


def _run_one(job: VideoJob, connection: Connection, options: DetectOptions, as_json: bool) -> None:
    with needs_extra("video"):
        from tritonpipe.video.pipeline import preflight, run

    total = preflight(job)
    with (
        connection as (client, model),
        _summing_up({"": job}, as_json) as summaries,
        closing(run(client, model, options, job)) as frames,
    ):
        for frame in with_progress(frames, total, "Detecting"):
            summaries[""].add(frame)
            if as_json:
                print_json(frame.record())


def _run_several(
    jobs: dict[str, VideoJob], connection: Connection, options: DetectOptions, as_json: bool
) -> None:
    with needs_extra("video"):
        from tritonpipe.video.parallel import run_all
        from tritonpipe.video.pipeline import preflight

    failed = []

    def fail(name: str, error: Exception) -> None:
        failed.append(name)
        message = str(error) if isinstance(error, TritonpipeError) else gist(error)
        complain(f"{name}: {message.removeprefix(f'{name}: ')}")

    check_outputs(jobs.values())
    lengths = {}
    for name, job in jobs.items():
        try:
            lengths[name] = preflight(job)
        except (TritonpipeError, OSError) as error:
            fail(name, error)
    if usable := {name: jobs[name] for name in lengths}:
        total = sum(filter(None, lengths.values())) if all(lengths.values()) else None
        with (
            connection as (client, model),
            _summing_up(usable, as_json) as summaries,
            closing(run_all(client, model, options, usable)) as events,
        ):
            for name, event in with_progress(events, total, "Detecting"):
                if isinstance(event, Exception):
                    fail(name, event)
                    continue
                summaries[name].add(event)
                if as_json:
                    print_json({"source": name, **event.record()})
    if failed:
        raise InvalidInput(f"{len(failed)} of {len(jobs)} sources failed: {', '.join(failed)}")


@contextmanager
def _summing_up(jobs: dict[str, VideoJob], as_json: bool) -> Iterator[dict[str, Summary]]:
    """Prints each job's summary under its name, however the run ends."""
    summaries = {name: Summary() for name in jobs}
    try:
        yield summaries
    except KeyboardInterrupt:
        say("Interrupted.")
        raise
    finally:
        for name, job in jobs.items():
            if not summaries[name].frames:
                continue
            text = f"{name}: {summaries[name]}" if name else summaries[name]
            (err if as_json else stdout).print(printable(text), soft_wrap=True)
            for what, path in (("Annotated video", job.out), ("MOTChallenge text", job.mot)):
                if path and Path(path).exists():
                    say(f"{what}: {path}")
