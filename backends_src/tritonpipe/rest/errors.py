"""The HTTP status that each error gets. The protocols' own files give it a body."""

import re

from starlette.exceptions import HTTPException

from tritonpipe.client.transport import KeyRefused
from tritonpipe.errors import InvalidInput, TritonpipeError, Unavailable

_TOO_LARGE = re.compile(r"\d+ bytes; the limit is \d+$")


class Refusal(HTTPException):
    """An error reply, before it takes a protocol's form."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
        super().__init__(status, message, headers.get(status))
        self.field = field
        """The key of the request's JSON that is at fault."""


def refusal_for(error: TritonpipeError) -> Refusal:
    if isinstance(error, KeyRefused):
        return Refusal(401, "Triton needs an API key; start `tritonpipe rest` with the same one")
    if isinstance(error, InvalidInput):
        return Refusal(413 if _TOO_LARGE.search(str(error)) else 400, str(error))
    return Refusal(503 if isinstance(error, Unavailable) else 500, str(error))
