import time
from contextlib import suppress
from typing import Annotated

from typer import BadParameter, Option

from tritonpipe.cli.serve_flags import (
    AccessLog,
    CorsOrigins,
    LogFormat,
    LogLevel,
    MaxBodyBytes,
    Port,
    checked_key,
)
from tritonpipe.cli.serve_log import ServeLog
from tritonpipe.cli.terminal import out
from tritonpipe.client.address import Address
from tritonpipe.client.client import DEFAULT_URL
from tritonpipe.console.target import is_loopback
from tritonpipe.contract.access import API_KEY_VARIABLE
from tritonpipe.contract.container_image import REST_PORT
from tritonpipe.contract.logs import LogEntry, LogOptions
from tritonpipe.errors import InvalidInput, needs_extra
from tritonpipe.rest import RestOptions


def command(
    url: Annotated[
        str, Option(help="The server's http://HOST:PORT or grpc://HOST:PORT.")
    ] = DEFAULT_URL,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = REST_PORT,
    api_key: Annotated[
        str | None,
        Option(envvar=API_KEY_VARIABLE, help="The server's key. Callers must send the same one."),
    ] = None,
    cors_origin: CorsOrigins = None,
    max_body_bytes: MaxBodyBytes = RestOptions.max_body_bytes,
    log_level: LogLevel = LogOptions.level,
    log_format: LogFormat = LogOptions.format,
    access_log: AccessLog = False,
) -> None:
    """Serve a plain REST API, with OpenAI's and Cohere's routes, in front of a server."""
    try:
        Address.parse(url)
    except (InvalidInput, ValueError) as error:
        raise BadParameter(str(error), param_hint="--url") from None
    api_key = checked_key(api_key)
    log = ServeLog(LogOptions(log_level, log_format, access_log))
    options = RestOptions(api_key, cors_origin or (), max_body_bytes, access_log, log.show)
    with log.capturing():
        with needs_extra("rest"):
            from tritonpipe.rest.hosting import serve_rest
        with suppress(KeyboardInterrupt), serve_rest(url, host, port, options) as own_url:
            if not api_key and not is_loopback(host):
                message = f"There is no --api-key, so all who can reach {host} can run inference."
                log.show(LogEntry("warning", message))
            if log_format == "json":
                log.show(LogEntry("info", announcement(own_url), event="ready", rest=own_url))
            else:
                out.print(announcement(own_url), style="bold", soft_wrap=True)
            while True:
                time.sleep(1)


def announcement(url: str) -> str:
    return f"The REST API is at {url}"
