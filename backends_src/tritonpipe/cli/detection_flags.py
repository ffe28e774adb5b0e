"""The options of the commands that detect."""

from typing import Annotated, cast

from typer import Context, Option

from tritonpipe.client.options import DetectOptions

ScoreThreshold = Annotated[float | None, Option(min=0, max=1, help="The lowest score.")]
IouThreshold = Annotated[float | None, Option(min=0, max=1, help="1 turns NMS off.")]
TopK = Annotated[int | None, Option(min=1, help="The most objects in a picture.")]
MinSide = Annotated[float | None, Option(min=0, help="In pixels.")]
Classes = Annotated[str | None, Option(help="Only these names or ids, with commas.")]
ClassAgnostic = Annotated[bool, Option("--class-agnostic", help="NMS across classes.")]


def detect_options(context: Context) -> DetectOptions:
    """The values that the running command was given for these."""
    names = DetectOptions.__annotations__
    return cast(DetectOptions, {name: context.params[name] for name in names})
