"""What the last stage of a fill-mask pipeline imports, if release 0.1 rendered it."""

from tritonpipe.stages.text_results import TextResults


class Fillers(TextResults):
    default_task = "fill-mask"
