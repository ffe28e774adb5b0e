"""What the log may say of a request's error: the cause and the place, but none of the content.

Our own messages quote a request's values, and any other exception's message may hold anything.
"""

import re
import traceback
from pathlib import Path

from tritonpipe.errors import TritonpipeError, gist

_PACKAGE = Path(__file__).parents[1]
# Our messages give a request's value only in quotes, or after "got".
_FIRST_VALUE = re.compile(r'"|(?<=, got )')
_MAX_FRAMES, _MAX_CHARACTERS = 12, 300


def safe_cause(error: TritonpipeError) -> str:
    """The message, up to the first value or the first words that tritonpipe did not write."""
    message = str(error)
    end = min(len(message), _MAX_CHARACTERS)
    for link in _chain(error):
        if _is_foreign(link) and (text := str(link)):
            # Our messages end with the other exception's, or with its first line.
            start = len(message) - len(text) if message.endswith(text) else message.find(gist(link))
            end = min(end, start) if start >= 0 else end
    if value := _FIRST_VALUE.search(message, 0, end):
        end = value.start()
    return message if end == len(message) else f"{message[:end]}…"


def safe_traceback(error: BaseException) -> str:
    """Python's traceback, with each exception's type but not its message."""
    chain = _chain(error)
    # Our own errors only pass on another's, so their frames are clutter.
    shown = [link for link in chain if _is_foreign(link)] or chain[-1:]
    lines = []
    for link in reversed(shown):
        lines.append("Traceback (most recent call last):")
        for frame in traceback.extract_tb(link.__traceback__, -_MAX_FRAMES):
            lines.append(f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}')
            lines += [f"    {frame.line[:_MAX_CHARACTERS]}"] if frame.line else []
        lines.append(type(link).__name__)
    return "\n".join(lines)


def _chain(error: BaseException) -> list[BaseException]:
    """The error and those that led to it, outermost first, even past a `from None`."""
    chain = [error]
    while (link := chain[-1].__cause__ or chain[-1].__context__) is not None:
        if any(link is seen for seen in chain):
            break
        chain.append(link)
    return chain


def _is_foreign(error: BaseException) -> bool:
    """Whether another library or a user's function, which may raise our errors too, wrote it."""
    if not isinstance(error, TritonpipeError):
        return True
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(frames) and not Path(frames[-1].f_code.co_filename).is_relative_to(_PACKAGE)
