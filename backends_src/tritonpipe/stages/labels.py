"""What the last stage of a text-classification pipeline imports, if release 0.1 rendered it."""

from tritonpipe.stages.text_results import TextResults


class Labels(TextResults):
    default_task = "text-classification"
