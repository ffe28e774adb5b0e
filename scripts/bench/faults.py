"""What each fault costs the caller who meets it, and the callers of another pipeline.

Most faults run on three DistilBERT pipelines: `plain` and `timed` have a step that misbehaves on
request, and `other` is called all the while by clients that never retry.

`limits` and `kills` run on --spec, and take minutes with DETR on a CPU. In `kills`, 16 clients send
pictures whose widths are their own, so that an answer to another's request would show.
"""

import argparse
import io
import itertools
import os
import signal
import statistics
import struct
import threading
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from PIL import Image

from tritonpipe import Client, InvalidInput, TritonpipeError, Unavailable
from tritonpipe.repository.spec_file import STARTER, load_spec
from tritonpipe.server.serving import ServeOptions, serve_spec, serve_watching
from tritonpipe.server.snapshots import SpecSource
from tritonpipe.server.stub_processes import find_stubs
from tritonpipe.server.temp_files import scratch_folder

CLIENTS = 16
TEXTS = [("A wonderful film", "POSITIVE"), ("A dreadful film", "NEGATIVE")]
TIMEOUT = 2
SPEC = f"""
pipelines:
  plain: &plain
    task: text-classification
    model: &model distilbert/distilbert-base-uncased-finetuned-sst-2-english
    before: step.py:step
  timed: {{<<: *plain, timeout: {TIMEOUT}}}
  other: {{task: text-classification, model: *model}}
"""
STEP = """
import ctypes, time

def step(text: str) -> str:
    if text == "crash":
        ctypes.string_at(0)
    if text == "sleep":
        time.sleep(1e6)
    while text == "spin":
        pass
    if text == "slow":
        open({ran!r}, "a").write("x")
        time.sleep(0.12)
    return text
"""


class Log(list):
    """The lines that `serve` would print."""

    def show(self, line):
        self.append(str(line))

    def seconds_until(self, words, action):
        mark, start = len(self), time.monotonic()
        action()
        while not any(words in line for line in self[mark:]):
            assert time.monotonic() - start < 300, self[mark:]
            time.sleep(0.02)
        return time.monotonic() - start


def png(width, height=8):
    buffer = io.BytesIO()
    Image.new("RGB", (width, height)).save(buffer, "PNG")
    return buffer.getvalue()


def timed(call):
    start = time.monotonic()
    try:
        outcome = call()
    except TritonpipeError as error:
        outcome = error
    return outcome, time.monotonic() - start


def oversized(client, with_text):
    small, header = png(1), b"IHDR" + struct.pack(">II5B", 40_000, 25_000, 8, 2, 0, 0, 0)
    bomb = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    calls = {
        "a PNG that claims a billion pixels": partial(client.detect, bomb),
        "a 200 MB image": partial(client.detect, small + bytes(200 * 10**6)),
    } | ({"a 100 MB text": partial(client.classify, "a" * 10**8)} if with_text else {})
    for name, call in calls.items():
        outcome, seconds = timed(call)
        assert isinstance(outcome, InvalidInput), outcome
        print(f"{name}: refused in {seconds:.3f} s")


def overload(client, queue):
    """Twice as many requests as the queue holds, at ten times the rate that four clients reach."""
    call, start = partial(timed, partial(client.detect, png(80))), time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(client.detect, [png(80)] * 16))
    spent = time.monotonic() - start
    rate, start, futures = 10 * 16 / spent, time.monotonic(), []
    with ThreadPoolExecutor(1000) as pool:
        for number in range(2 * queue):
            time.sleep(max(0, start + number / rate - time.monotonic()))
            futures.append(pool.submit(call))
        sent = time.monotonic()
    results = [future.result() for future in futures]
    waits = [wait for outcome, wait in results if isinstance(outcome, Unavailable)]
    failed = sum(isinstance(outcome, TritonpipeError) for outcome, _ in results) - len(waits)
    print(
        f"{len(results) / (sent - start):.0f} requests/s, for a capacity of {rate / 10:.1f}: "
        f"{len(waits)} of {len(results)} refused with 503, in a median of "
        f"{1000 * statistics.median(waits or [float('nan')]):.1f} ms; {failed} failed; "
        f"the queue was empty {time.monotonic() - sent:.1f} s after the last"
    )


def keep_calling(url, index, with_text, outcomes, stopping):
    with Client(url, retry_for=120) as client:
        for number in itertools.count():
            if stopping.is_set():
                return
            try:
                if with_text and index >= 2:  # DETR on a CPU has time for few.
                    text, label = TEXTS[(index // 2 + number) % 2]
                    outcomes.append(client.classify(text).labels[0].label == label)
                else:
                    width = 40 + index + CLIENTS * (number % 5)
                    outcomes.append(client.detect(png(width)).width == width)
            except TritonpipeError as error:
                outcomes.append(str(error))


def wait_for_every_client(outcomes):
    for seen, before in [(seen, len(seen)) for seen in outcomes]:
        while len(seen) == before:
            time.sleep(0.1)


def kill(triton, log, name):
    """Kill a stage, or Triton. Gives the seconds until `serve` reports it ready again."""
    pids = {stub.model: stub.pid for stub in find_stubs(triton.process.pid)}
    pid = (pids | {"Triton": triton.process.pid})[name]
    return log.seconds_until(f"{name} is ready again", partial(os.kill, pid, signal.SIGKILL))


def kills(triton, log, with_text):
    urls, outcomes = (
        [triton.addresses.http_url, triton.addresses.grpc_url],
        [[] for _ in range(CLIENTS)],
    )
    stopping = threading.Event()
    with ThreadPoolExecutor(CLIENTS) as pool:
        try:
            for n in range(CLIENTS):
                pool.submit(keep_calling, urls[n % 2], n, with_text, outcomes[n], stopping)
            for name in [*sorted({s.model for s in find_stubs(triton.process.pid)}), "Triton"]:
                wait_for_every_client(outcomes)
                print(f"{name} killed: ready again in {kill(triton, log, name):.1f} s")
        finally:
            stopping.set()
    counts = Counter(itertools.chain(*outcomes))
    print(
        f"{counts.pop(True, 0)} right answers, {counts.pop(False, 0)} wrong; failed: {dict(counts)}"
    )


class Faults:
    """Each method that `FAULTS` names causes one fault, and prints what it cost."""

    def __init__(self, triton, log, folder):
        self.triton, self.log, self.folder = triton, log, folder
        self.http, self.grpc = triton.addresses.http_url, triton.addresses.grpc_url

    def call(self, model, text, **options):
        """The outcome and the seconds of one call, on a new HTTP connection."""
        with Client(self.http, **options) as client:
            return timed(partial(client.classify, text, model=model))

    @contextmanager
    def load(self, model, urls, *, pause=0.1, retry_for=0, reconnect=False):
        """A client for each URL keeps calling `model`. Prints how they fared."""
        outcomes, waits, stopping = [[] for _ in urls], [], threading.Event()

        def keep_calling(url, seen):
            with Client(url, retry_for=retry_for) as client:
                for text, label in itertools.cycle(TEXTS):
                    if reconnect:
                        result, seconds = self.call(model, text, retry_for=retry_for)
                    else:
                        result, seconds = timed(partial(client.classify, text, model=model))
                    if isinstance(result, TritonpipeError):
                        seen.append(failure_kind(result))
                    else:
                        seen.append("right" if result.label == label else "WRONG")
                        waits.append(seconds)
                    if stopping.wait(pause):
                        return

        with ThreadPoolExecutor(len(urls)) as pool:
            running = pool.map(keep_calling, urls, outcomes)
            try:
                wait_for_every_client(outcomes)
                waits.clear()  # The first calls also connect, and look up the pipeline.
                yield
                wait_for_every_client(outcomes)
            finally:
                stopping.set()
            list(running)
        counts = dict(Counter(itertools.chain(*outcomes)))
        kind = "new connections to " if reconnect else ""
        print(f"  {kind}{model}: {counts}, the slowest answer in {max(waits, default=0):.2f} s")

    def crash(self):
        with self.load("plain", [self.http, self.grpc] * 2, retry_for=60):
            self._poison("plain", "crash")

    def sleep(self):
        self._poison("plain", "sleep")

    def spin(self):
        self._poison("timed", "spin")

    def _poison(self, model, text):
        mark = len(self.log)
        for title, retry_for in [("one try", 0), ("with retries", 60), ("once more", 60)]:
            outcome, seconds = self.call(model, text, retry_for=retry_for)
            print(f"  {title}: after {seconds:.2f} s, {outcome!r}")
        print(f"  restarts: {sum('Restarting' in line for line in self.log[mark:])}")

    def abandoned(self):
        """Fifty requests of 0.12 s each come at once, and a new caller as soon as they end."""
        ran = self.folder / "ran"
        for title, model, timeout in [
            (f"timeout: {TIMEOUT}", "timed", 600),
            ("Client(timeout=0.5)", "plain", 0.5),
        ]:
            ran.write_text("")
            with ThreadPoolExecutor(50) as pool:
                call = partial(self.call, model, timeout=timeout, retry_for=0)
                results = list(pool.map(call, ["slow"] * 50))
            _, wait = self.call(model, "good")
            answered = sum(not isinstance(outcome, TritonpipeError) for outcome, _ in results)
            print(
                f"  {title}: {len(ran.read_text())} of 50 computed and {answered} answered; the "
                f"last ended after {max(s for _, s in results):.1f} s; a new caller waited "
                f"{wait:.2f} s"
            )

    def stage(self):
        for name in ("plain_step", "plain_tokenizer", "plain_classifier", "plain_labels"):
            with self.triton.reloading(superseded=lambda: False):
                self.triton.unload(name)
                while self.triton.control.states()[name] == "UNLOADING":
                    time.sleep(0.05)
                _, load = timed(partial(self.triton.load, name))
            away = kill(self.triton, self.log, name)
            outcome, first = self.call("plain", "good", retry_for=0)
            assert not isinstance(outcome, TritonpipeError), outcome
            print(f"  {name}: answers {away + first:.1f} s after SIGKILL; loads in {load:.1f} s")

    def server(self):
        print(f"  ready again {kill(self.triton, self.log, 'Triton'):.1f} s after SIGKILL")

    def watch(self):
        spec = self.folder / "pipelines.yaml"
        edit = partial(spec.write_text, SPEC.replace("timeout:", "max_queue: 500, timeout:"))
        with (
            self.load("other", [self.http] * 16, pause=1),
            self.load("other", [self.http] * 2, reconnect=True),
        ):
            print(f"  reloaded in {self.log.seconds_until('Reloaded', edit):.1f} s")

    def sigterm(self):
        """`Triton.stop` is what SIGTERM makes `serve` do."""
        ran = self.folder / "ran"
        ran.write_text("")
        with Client(self.grpc, retry_for=0) as client, ThreadPoolExecutor(16) as pool:
            call = partial(timed, partial(client.classify, "slow", model="plain"))
            calls = [pool.submit(call) for _ in range(16)]
            while len(ran.read_text()) < 4:  # By then all have arrived.
                time.sleep(0.01)
            _, seconds = timed(self.triton.stop)
        answered = sum(not isinstance(call.result()[0], TritonpipeError) for call in calls)
        print(f"  {answered} of 16 gRPC requests in flight answered; stopped in {seconds:.1f} s")


FAULTS = ("crash", "sleep", "spin", "abandoned", "stage", "server", "watch", "sigterm")


def failure_kind(error):
    known = ("has no available versions", "stopped accepting", "died", "no answer")
    return next((words for words in known if words in str(error)), str(error))


def run_faults(names):
    log = Log()
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        (folder / "step.py").write_text(STEP.format(ran=str(folder / "ran")))
        (folder / "pipelines.yaml").write_text(SPEC)
        source = SpecSource(folder / "pipelines.yaml", None)
        options = ServeOptions(show=log.show)
        faults = Faults(stack.enter_context(serve_watching(source, options)), log, folder)
        for name in names:
            print(f"{name}:")
            # A client that keeps an HTTP connection busy makes a stop take the whole grace period.
            urls = [faults.grpc] * 4 if name == "sigterm" else [faults.http, faults.grpc] * 2
            with faults.load("other", urls):
                getattr(faults, name)()


def run_on_spec(spec, names):
    log, with_text = Log(), "sentiment" in spec.pipelines
    with serve_spec(spec, ServeOptions(show=log.show)) as triton:
        if "limits" in names:
            with Client(triton.addresses.http_url, retry_for=0) as client:
                oversized(client, with_text)
                overload(client, spec.pipelines["objects"].max_queue)
        if "kills" in names:
            kills(triton, log, with_text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    everything = (*FAULTS, "limits", "kills")
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--spec", type=Path, default=STARTER, help="with a pipeline `objects`")
    options = parser.parse_args()
    if names := [name for name in FAULTS if name in options.only]:
        run_faults(names)
    if {"limits", "kills"} & set(options.only):
        run_on_spec(load_spec(options.spec), options.only)


if __name__ == "__main__":
    main()
