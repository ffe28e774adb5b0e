"""What the last stage of a token-classification pipeline imports, if release 0.1 rendered it."""

from tritonpipe.stages.text_results import TextResults


class Entities(TextResults):
    default_task = "token-classification"
