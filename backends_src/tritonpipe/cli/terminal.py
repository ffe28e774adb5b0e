"""Results go to stdout; progress and messages go to stderr. Users' text is never markup."""

import codecs
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from tritonpipe.contract.results import to_json

Item = TypeVar("Item")

out = Console(
    markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200
)
err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def printable(text: object) -> str:
    """Without the control characters that a terminal would obey, or bytes that are not text."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", str(text))


def say(message: str) -> None:
    err.print(printable(message), style="dim")


def complain(message: str) -> None:
    err.print(f"error: {printable(message)}", style="red")


def print_json(value: Any) -> None:
    line = re.sub(r"[\ud800-\udfff]", "\ufffd", to_json(value))
    in_utf8 = codecs.lookup(sys.stdout.encoding).name == "utf-8"
    print(line if in_utf8 else json.dumps(json.loads(line)), flush=True)


def drop_stdout() -> None:
    """Once its reader has gone, so that Python's last flush does not complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def table(*columns: str) -> Table:
    """A column whose name ends in `>` holds numbers."""
    grid = Table(box=None, header_style="dim")
    for name in columns:
        numbers = name.endswith(">")
        grid.add_column(
            name.removesuffix(">"), justify="right" if numbers else "left", overflow="fold"
        )
    return grid


def with_progress(items: Iterable[Item], total: int | None, doing: str) -> Iterator[Item]:
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=err,
        transient=True,
        disable=not err.is_terminal,
        # On a shared terminal results must pass above the bar; in a pipe they must stay put.
        redirect_stdout=sys.stdout.isatty(),
    ) as progress:
        task = progress.add_task(doing, total=total)
        for item in items:
            yield item
            progress.advance(task)
