import time
from contextlib import suppress
from typing import Annotated

from typer import BadParameter, Option

from tritonpipe.cli.flags import ApiKey
from tritonpipe.cli.terminal import out, say
from tritonpipe.client.client import DEFAULT_URL
from tritonpipe.console import DEFAULT_HOST, DEFAULT_PORT, open_console
from tritonpipe.console.target import is_loopback, metrics_url_beside
from tritonpipe.errors import InvalidInput


def command(
    url: Annotated[str, Option(help="The server's http://HOST:PORT.")] = DEFAULT_URL,
    metrics_port: Annotated[
        int | None,
        Option(min=1, max=65535, help="The server's. By default two above its HTTP port."),
    ] = None,
    host: Annotated[str, Option(help="The address that the page listens on.")] = DEFAULT_HOST,
    port: Annotated[
        int, Option(min=0, max=65535, help="The page's port; 0 takes any free one.")
    ] = DEFAULT_PORT,
    api_key: ApiKey = None,
) -> None:
    """Serve a web page to try a server's models and watch it, until Ctrl-C."""
    try:
        metrics_url = metrics_url_beside(url, metrics_port)
    except InvalidInput as error:
        raise BadParameter(str(error), param_hint="--url") from None
    with (
        suppress(KeyboardInterrupt),
        open_console(url, metrics_url, host=host, port=port, api_key=api_key) as page,
    ):
        if not is_loopback(host):
            say(f"The page has no login: whoever can reach it can call the models of {url}.")
        out.print(f"The console is at {page}", style="bold", soft_wrap=True)
        while True:
            time.sleep(1)
