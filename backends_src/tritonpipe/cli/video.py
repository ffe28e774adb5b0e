from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from tritonpipe.cli import detection_flags as rule
from tritonpipe.cli.connection import connect
from tritonpipe.cli.flags import ApiKey, AsJson, ModelName, SpecFile, Url
from tritonpipe.cli.terminal import err, print_json, printable, say, with_progress
from tritonpipe.cli.terminal import out as stdout
from tritonpipe.errors import needs_extra
from tritonpipe.tasks.task import DETECTOR
from tritonpipe.video.job import Summary, VideoJob


def command(
    context: Context,
    source: Annotated[str, Argument(help="A video file, or a file://, http:// or rtsp:// URI.")],
    out: Annotated[Path | None, Option(help="The annotated video, as MP4.")] = None,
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
    """Find objects in a video or a live stream."""
    with needs_extra("video"):
        from tritonpipe.video.pipeline import preflight, run

    job = VideoJob(source, out, every, limit, count, reconnect, show=say)
    total = preflight(job)
    with connect(DETECTOR, url, spec, model, api_key) as (client, name):
        summary = Summary()
        try:
            with closing(run(client, name, rule.detect_options(context), job)) as frames:
                for frame in with_progress(frames, total, "Detecting"):
                    summary.add(frame)
                    if as_json:
                        print_json(frame.record())
        except KeyboardInterrupt:
            say("Interrupted.")
            raise
        finally:
            if summary.frames:
                (err if as_json else stdout).print(printable(summary), soft_wrap=True)
            if summary.frames and out and out.exists():
                say(f"Annotated video: {out}")
