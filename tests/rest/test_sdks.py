"""OpenAI's and Cohere's own SDKs, on a real Triton whose pipelines take four items a request."""

import cohere
import openai
import pytest

from tests.support.rest import KEY, TEXTS


@pytest.fixture(scope="module")
def gpt(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0) as client:
        yield client


@pytest.fixture(scope="module", params=[cohere.Client, cohere.ClientV2])
def co(url, request):
    return request.param(KEY, base_url=url)


@pytest.mark.parametrize("keys", [{}, {"encoding_format": "float"}])
def test_a_long_list_is_embedded_in_order(gpt, vector_of, keys):
    reply = gpt.embeddings.create(model="vectors", input=TEXTS * 4, user="someone", **keys)
    assert [it.embedding for it in reply.data] == list(map(vector_of, TEXTS)) * 4
    assert [it.index for it in reply.data] == list(range(44))
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (5 * 44, 5 * 44)
    assert (reply.object, reply.model) == ("list", "vectors")


def test_parameters_come_in_the_body_or_the_query(gpt, vector_of):
    for keys in ("extra_body", "extra_query"):
        prompt = {keys: {"prompt_name": "query"}}
        [found] = gpt.embeddings.create(model="vectors", input="film", **prompt).data
        assert found.embedding == vector_of("good film")
    [short] = gpt.embeddings.create(model="vectors", input="film", dimensions=3).data
    assert len(short.embedding) == 3


def test_a_list_is_split_by_bytes_and_cut_texts_are_marked(gpt):
    reply = gpt.embeddings.create(model="vectors", input=["film " * 190] * 3 + ["good"])
    assert [it.model_extra.get("truncated") for it in reply.data] == [True, True, True, None]


def test_the_models_are_the_pipelines(gpt):
    assert [model.id for model in gpt.models.list()] == ["both", "objects", "relevance", "vectors"]
    assert gpt.models.retrieve("vectors").id == "vectors"


@pytest.mark.parametrize(
    ("keys", "status", "cause"),
    [
        ({"input": [1, 2]}, 400, "check_embedding_ctx_length=False"),
        ({"input": [[1, 2], [3]]}, 400, "check_embedding_ctx_length=False"),
        ({"input": ["good", ""]}, 400, "input[1]: is empty"),
        ({"input": ["good"] * 2049}, 400, "expected 1 to 2048 items, got 2049"),
        ({"input": [*TEXTS, "a" * 1001]}, 413, "input[11]: the text has 1001 bytes"),
        ({"dimensions": 9}, 400, "dimensions"),
        ({"dimensions": True}, 400, "dimensions: expected a number"),
        ({"encoding_format": "int8"}, 400, "encoding_format: expected"),
        ({"extra_body": {"promt_name": "query"}}, 400, 'did you mean "prompt_name"'),
        ({"extra_body": {"prompt_name": [[]]}}, 400, "prompt_name: expected"),
        ({"model": "relevance"}, 400, "relevance is not a text embedding pipeline"),
        ({"model": "../text-embedding-3-small"}, 404, "unknown pipeline"),
    ],
)
def test_openais_sdk_reads_each_error(gpt, keys, status, cause):
    with pytest.raises(openai.APIStatusError) as caught:
        gpt.embeddings.create(**{"model": "vectors", "input": "good"} | keys)
    assert cause in caught.value.body["message"]
    assert caught.value.body.keys() == {"message", "type", "param", "code"}
    assert caught.value.status_code == status


def test_each_sdk_is_told_of_a_wrong_key(gpt, url):
    with pytest.raises(openai.AuthenticationError) as caught:
        gpt.with_options(api_key="wrong").models.list()
    assert caught.value.code == "invalid_api_key"
    with pytest.raises(cohere.UnauthorizedError, match="the API key is wrong"):
        cohere.ClientV2("wrong", base_url=url).rerank(model="relevance", query="a", documents=["b"])


def test_documents_are_ranked_across_requests(co, score_of):
    reply = co.rerank(model="relevance", query="film", documents=TEXTS, top_n=5)
    best = sorted(((score_of("film", text), at) for at, text in enumerate(TEXTS)), reverse=True)
    found = [(it.relevance_score, it.index) for it in reply.results]
    assert found == [(pytest.approx(score, abs=1e-4), at) for score, at in best[:5]]
    assert reply.id


def test_v1_takes_objects_returns_them_and_needs_no_model(url):
    documents = [{"text": "good", "title": "<b>é"}, "bad"]
    client = cohere.Client(KEY, base_url=url)
    reply = client.rerank(query="film", documents=documents, return_documents=True)
    by_index = {it.index: it.document.dict() for it in reply.results}
    assert by_index == {0: documents[0], 1: {"text": "bad"}}
    with pytest.raises(cohere.BadRequestError, match=r"documents\[1\].*an object with a text"):
        client.rerank(query="film", documents=["bad", {"title": "good"}])


def test_documents_with_too_many_windows_together_are_sent_apart(api):
    body = {"query": "film", "documents": ["good " * 70] * 4, "long_text": "window"}
    results = api.post("/v2/rerank", json=body).json()["results"]
    assert [it.keys() for it in results] == [{"index", "relevance_score"}] * 4
    body["documents"][3] *= 9
    assert "documents[3]: the request needs over 8" in api.post("/v2/rerank", json=body).text


@pytest.mark.parametrize(
    ("keys", "error", "cause"),
    [
        ({"documents": []}, cohere.BadRequestError, "documents: expected 1 to 2048"),
        ({"documents": ["a", 3]}, cohere.BadRequestError, "documents[1]: expected a string"),
        ({"query": " "}, cohere.BadRequestError, "query: is empty"),
        ({"top_n": 0}, cohere.BadRequestError, "top_n: expected"),
        ({"model": "vectors"}, cohere.BadRequestError, "not a rerank pipeline"),
        ({"model": "rerank-v3.5"}, cohere.NotFoundError, "unknown pipeline"),
    ],
)
def test_coheres_sdk_reads_each_error(co, keys, error, cause):
    with pytest.raises(error) as caught:
        co.rerank(**{"model": "relevance", "query": "film", "documents": TEXTS} | keys)
    assert cause in caught.value.body["message"]


@pytest.mark.parametrize(
    "keys", [{"rank_fields": ["title"]}, {"max_chunks_per_doc": 3}, {"max_tokens_per_doc": 10}]
)
def test_a_field_that_would_change_the_scores_is_not_ignored(api, keys):
    reply = api.post("/v1/rerank", json={"query": "film", "documents": TEXTS, **keys})
    assert (reply.status_code, reply.json()["message"].split(":")[0]) == (400, *keys)
