"""What every batch command does: takes its inputs, sends them, and reports each one's outcome."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, tee
from pathlib import Path
from typing import Any

from typer import BadParameter

from tritonpipe.cli.terminal import complain, print_json, say, with_progress
from tritonpipe.client.client import Client, each
from tritonpipe.client.core import ITEMS_IN_FLIGHT
from tritonpipe.client.transport import KeyRefused
from tritonpipe.contract.results import Result, json_values
from tritonpipe.contract.values import is_blank
from tritonpipe.errors import InvalidInput, TritonpipeError
from tritonpipe.files import table_writers
from tritonpipe.files.batches import (
    PICTURE,
    Batch,
    BatchItem,
    Field,
    batch_of_arguments,
    batch_of_file,
    batch_of_pictures,
)
from tritonpipe.files.outputs import ResultWriter, check_output
from tritonpipe.files.pictures import find_pictures
from tritonpipe.files.texts import CONTEXT, PAIR, STDIN
from tritonpipe.tasks.task import DETECTOR, PipelineKind

Outcome = tuple[BatchItem, Result | TritonpipeError]
Show = Callable[[BatchItem, Any], None]

TEXTS_IN_REQUEST = 32
_ERRORS_SHOWN = 10
"""When a table has them all."""
_WINDOW_ADVICE = "To read all of a text, give --long-text window, or set `long_text: window`."
# Windows may be on already: they are the default for answers, and a pipeline can set them.
_PAIR_ADVICE = "With --long-text window, a pair is cut only if both of its texts are long."
_START = 256
"""Items. A run in which all of these fail, with an error that no input caused, stops."""


def text_batch(texts: Sequence[str] | None, file: Path | None, *fields: Field) -> Batch:
    if texts and file:
        raise BadParameter("give texts or --file, not both")
    for field in fields:
        if field.name and (field.fixed, field.default) != (None, None):
            role = field.column.role
            raise BadParameter(f"give the {role} or the name of its column, not both")
        if field.fixed is not None and is_blank(field.fixed):
            raise InvalidInput(f"the {field.column.role} is empty")
    if texts and list(texts) != ["-"]:
        if any(field.name for field in fields):
            raise BadParameter("a column's name is for a table; give it with --file")
        return batch_of_arguments(texts, fields)
    if not (texts or file) and sys.stdin.isatty():
        raise BadParameter("give texts, --file, or lines on stdin")
    return batch_of_file(file or STDIN, fields)


def picture_batch(paths: Sequence[Path] | None, file: Path | None, column: str | None) -> Batch:
    if bool(paths) == bool(file):
        raise BadParameter("give either pictures or --file")
    if file:
        return batch_of_pictures(batch_of_file(file, [Field(PICTURE, column)]))
    found = [str(path) for path in find_pictures(paths or ())]
    return batch_of_pictures(batch_of_arguments(found, [Field(PICTURE)]))


def check_out(
    out: Path, batch: Batch, more_suffixes: Sequence[str] = (), also_read: Path | None = None
) -> None:
    """Refuse an --out of an unknown kind, one that is an input, or one that can't be written."""
    suffixes = [*table_writers.SUFFIXES, *more_suffixes]
    if out.suffix.lower() not in suffixes:
        choices = f"{', '.join(suffixes[:-1])} or {suffixes[-1]}"
        raise BadParameter(f"expected a {choices} file", param_hint="--out")
    check_output(out, [*batch.files, also_read] if also_read else batch.files)


def send_texts(
    client: Client,
    kind: PipelineKind,
    model: str,
    batch: Batch,
    options: Mapping[str, Any],
    batch_size: int = TEXTS_IN_REQUEST,
) -> Iterator[Outcome]:
    """In batched requests, unless rows may be slow to come. Only a few are in memory at a time."""
    waiting: deque[BatchItem] = deque()

    def texts() -> Iterator[Any]:
        for item in batch.items:
            waiting.append(item)
            # The client refuses an empty tuple without a request, which keeps the item's place.
            yield () if item.error else tuple(item.texts.values())

    size = 1 if batch.total is None else batch_size
    for result in client.run(model, texts(), batch_size=size, pipeline_kind=kind, **options):
        item = waiting.popleft()
        yield item, InvalidInput(item.error) if item.error else result


def send_pictures(batch: Batch, call: Callable[[Path], Result]) -> Iterator[Outcome]:
    def send(item: BatchItem) -> Result:
        if item.error:
            raise InvalidInput(item.error)
        return call(item.picture)

    return zip(batch.items, each(send, batch.items, ITEMS_IN_FLIGHT[DETECTOR]), strict=True)


def by_path(show: Callable[[str, Any], None]) -> Show:
    return lambda item, result: show(item.place, result)


def print_result(item: BatchItem, result: Result) -> None:
    """The line of --json."""
    print_json({**_echo(item), **json_values(result)})


@dataclass
class Report:
    """Where the outcomes of one run go."""

    batch: Batch
    writer: ResultWriter | None
    as_json: bool
    show: Show
    """Prints a result for people, unless results go to a file."""
    show_json: Show = print_result
    always_show: bool = False
    has_windows: bool = True
    """Whether the task can read a long text in windows."""

    _done = _failed = _cut = 0
    _first_cut: BatchItem | None = None

    def follow(self, outcomes: Iterable[Outcome], doing: str) -> int:
        """Write and print each outcome as it comes. Gives the exit status."""
        finished = False
        try:
            if self.writer:
                outcomes = _checked_start(outcomes)
            for item, outcome in with_progress(outcomes, self.batch.total, doing):
                self._take(item, outcome)
            finished = True
        finally:
            self._sum_up(finished)
        if self.writer and not self._done:
            raise InvalidInput(f"there are no texts, so {self.writer.path} was not written")
        return int(self._failed > 0)

    @property
    def _to_table(self) -> bool:
        return self.writer is not None and self.writer.path.suffix.lower() in table_writers.SUFFIXES

    def _take(self, item: BatchItem, outcome: Result | TritonpipeError) -> None:
        if self.writer:
            self.writer.write(item, outcome)
        self._done += 1
        if isinstance(outcome, TritonpipeError):
            self._failed += 1
            if self._failed <= _ERRORS_SHOWN or not self._to_table:
                complain(f"{item.place}: {outcome}")
            if self.as_json:
                print_json({**_echo(item), "error": str(outcome)})
            return
        if getattr(outcome, "truncated", False):
            self._cut += 1
            self._first_cut = self._first_cut or item
        if self.as_json:
            self.show_json(item, outcome)
        elif self.always_show or not self.writer:
            self.show(item, outcome)

    def _sum_up(self, finished: bool) -> None:
        notes = self.writer.close() if self.writer else []
        if first := self._first_cut:
            which = f"{self._cut} texts were" if self._cut > 1 else "1 text was"
            is_pair = sum(map(bool, first.texts.values())) > 1
            advice = _PAIR_ADVICE if is_pair else _WINDOW_ADVICE
            advice = advice if self.has_windows else "This task has no `long_text: window`."
            say(f"{which} too long, and truncated (first: {first.place}). {advice}")
        if not (self.writer and self._done):
            return
        path, good = self.writer.path, self._done - self._failed
        if not (good or self._to_table):
            say(f"There is no result, so {path} was not written")
        elif finished:
            failed = f"; {self._failed} failed" if self._failed else ""
            say(f"Saved the results of {good} of {self._done} inputs in {path}{failed}")
        else:
            say(f"Stopped early; {path} has the results so far")
        for note in notes:
            say(note)


def _echo(item: BatchItem) -> dict[str, str]:
    """What --json repeats of an item. A second text may be a whole document, given only once."""
    return {
        role: text for role, text in item.texts.items() if role not in (PAIR.role, CONTEXT.role)
    }


def _checked_start(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """Raises the error of a wrong key or parameter, before it can replace an earlier output."""
    outcomes, ahead = tee(outcomes)
    refusal = None
    for _, outcome in islice(ahead, _START):
        if isinstance(outcome, Result):
            return outcomes
        if isinstance(outcome, KeyRefused) or str(outcome).startswith("parameter "):
            refusal = outcome
    if refusal:
        raise refusal
    return outcomes
