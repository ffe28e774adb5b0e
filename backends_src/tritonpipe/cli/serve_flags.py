"""Options that `serve` and `rest` share."""

from typing import Annotated

from typer import BadParameter, Option

from tritonpipe.contract.access import clean_key
from tritonpipe.contract.logs import Format, Level
from tritonpipe.errors import ConfigError

Port = Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")]
LogLevel = Annotated[Level, Option(envvar="TRITONPIPE_LOG_LEVEL", help="Log this level and above.")]
LogFormat = Annotated[
    Format, Option(envvar="TRITONPIPE_LOG_FORMAT", help="json makes each line one object.")
]
AccessLog = Annotated[
    bool, Option("--access-log", envvar="TRITONPIPE_ACCESS_LOG", help="Log every request.")
]
CorsOrigins = Annotated[
    list[str] | None,
    Option(
        envvar="TRITONPIPE_CORS_ORIGIN",
        help="Let web pages of this origin, or of any with *, call the REST API. It repeats.",
    ),
]
MaxBodyBytes = Annotated[
    int,
    Option(
        min=1, envvar="TRITONPIPE_MAX_BODY_BYTES", help="The largest body that the REST API reads."
    ),
]


def checked_key(api_key: str | None) -> str | None:
    try:
        return None if api_key is None else clean_key(api_key)
    except ConfigError as error:
        raise BadParameter(str(error), param_hint="--api-key") from None
