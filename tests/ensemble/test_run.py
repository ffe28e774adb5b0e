"""`run`, and `AsyncClient` beside `Client`."""

import asyncio
import inspect

import pytest

from tests.support.pictures import CAT, COFFEE, rgb
from tritonpipe import AsyncClient, Client, InvalidInput, ServerError, Unavailable
from tritonpipe.server.addresses import ANY_FREE_PORTS

TEXTS, LABELS = ["Superb!", "It is dire."] * 20, ["POSITIVE", "NEGATIVE"] * 20


@pytest.fixture(params=["http", "grpc"])
def url(server, request):
    return f"{request.param}://{getattr(server, request.param)}"


def requests_to(client, model):
    [entry] = [entry for entry in client.statistics() if entry["name"] == model]
    return int(entry["inference_stats"]["success"].get("count", 0))


@pytest.mark.parametrize(
    ("form", "options", "requests"),
    [(list, {}, 3), (iter, {}, 40), (iter, {"batch_size": 20}, 2)],
)
def test_a_list_is_batched_and_an_iterator_only_on_request(url, form, options, requests):
    with Client(url) as client:
        before = requests_to(client, "sentiment_tokenizer")
        results = list(client.run("sentiment", form(TEXTS), top_labels=1, **options))
        assert requests_to(client, "sentiment_tokenizer") - before == requests
    assert [label.label for result in results for label in result.labels] == LABELS


def test_a_bad_item_fails_alone_in_its_batch(url):
    items = ["Superb!", "\udcff", "It is dire.", 7, ("Well.", "It is dire."), "Superb!"]
    with Client(url) as client:
        results = [getattr(it, "label", type(it)) for it in client.run("sentiment", items)]
    assert results == ["POSITIVE", InvalidInput, "NEGATIVE", InvalidInput, "NEGATIVE", "POSITIVE"]


def test_files_and_pixels_of_any_size_run_together(server):
    items = [CAT, COFFEE, rgb(CAT), rgb(COFFEE), CAT.with_name("missing.png")]
    with Client(server.url) as client:
        *found, missing = client.run("quick", items, batch_size=1000)
        with pytest.raises(InvalidInput, match="analyze is not a pipeline of one task"):
            client.run("analyze", items)
    assert [(it.width, it.height) for it in found] == [(451, 300), (600, 400)] * 2
    assert "can't read the file" in str(missing)


def test_the_async_client_has_the_same_methods_and_arguments():
    def methods(kind):
        public = {name: it for name, it in vars(kind).items() if not name.startswith("_")}
        return {name: list(inspect.signature(it).parameters) for name, it in public.items()}

    assert methods(AsyncClient) == methods(Client)


def test_the_async_client_answers_many_calls_at_once(url):
    async def arriving():
        for text in ("Superb!", "\udcff", "It is dire."):
            yield text

    async def main():
        async with client:
            assert await client.ready()
            assert "sentiment" in await client.models()
            found, *results = await asyncio.gather(
                client.detect(CAT, model="quick"), *map(client.classify, TEXTS)
            )
            assert found.detections[0].label == "cat"
            assert [result.label for result in results] == LABELS
            assert [result.label async for result in client.run("sentiment", TEXTS)] == LABELS
            good, bad, dire = [result async for result in client.classify_many(arriving())]
            assert (good.label, dire.label) == ("POSITIVE", "NEGATIVE")
            assert (type(bad), str(bad)) == (InvalidInput, "TEXT[0]: invalid UTF-8 at byte 0")
            with pytest.raises(ServerError, match="nope"):
                await client.classify("text", model="nope")

    client = AsyncClient(url)  # Before there is a loop, as at the top of a web app.
    asyncio.run(main())


def test_the_blocking_client_works_inside_an_event_loop(url):
    async def main():
        with Client(url) as client:
            return client.classify("Superb!").label

    assert asyncio.run(main()) == "POSITIVE"


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_no_server_is_unavailable_to_the_async_client(scheme):
    async def main():
        address = f"{scheme}://127.0.0.1:{ANY_FREE_PORTS.reserved().http}"
        async with AsyncClient(address, retry_for=0.2) as client:
            assert not await client.ready()
            with pytest.raises(Unavailable, match="no answer from"):
                await client.classify("text")

    asyncio.run(main())
