"""A client's transport with no server behind it. Each answer is plain arithmetic on its input."""

import json

import numpy as np

from tritonpipe.errors import InvalidInput

LONG = 40
"""A text of more characters comes back as truncated."""


def _labels(names, text):
    scores = [{"label": name, "score": 0.5**rank} for rank, name in enumerate(names, 1)]
    result = {"labels": scores, "truncated": len(text) > LONG}
    return {"LABEL": names[0], "SCORE": 0.5, "RESULT": json.dumps(result)}


def sentiment(text, pair, parameters):
    """Its best label is the first word of the pair, or else of the text."""
    return _labels([(pair or text).split()[0], "other"], text)


def topics(text, pair, parameters):
    given = parameters["candidate_labels"]
    return _labels(json.loads(given) if given.startswith("[") else given.split(","), text)


def people(text, pair, parameters):
    first = text.split()[0]
    entity = {"label": "PER", "score": 0.5, "text": first, "start": 0, "end": len(first)}
    result = json.dumps({"entities": [entity], "truncated": False})
    return {"RESULT": result, "WORDS": len(text.split())}  # The second is a custom step's.


def vectors(text, pair, parameters):
    if "prompt_name" in parameters:
        raise InvalidInput("parameter prompt_name: the model has no prompts")
    vector = [float(len(text)), -1.0, 0.5][: int(parameters.get("dimensions", 3))]
    return {"EMBEDDING": vector, "TOKEN_COUNT": len(text.split()), "TRUNCATED": len(text) > LONG}


def relevance(query, document, parameters):
    shared = set(query.split()) & set(document.split())
    return {"SCORE": len(shared) / 4, "TRUNCATED": len(document) > LONG}


def qa(question, context, parameters):
    """The answer is the context's last word."""
    word = context.split()[-1]
    start = context.rindex(word)
    answer = {"text": word, "score": 0.5, "start": start, "end": start + len(word)}
    result = json.dumps({"answers": [answer], "truncated": False})
    return {"RESULT": result, "ANSWER": word, "SCORE": 0.5}


def objects(picture, pair, parameters):
    """A picture's file holds its detections as JSON."""
    found = {"width": 8, "height": 6, "detections": json.loads(picture)}
    return {"DETECTIONS": json.dumps(found)}


def kinds(picture, pair, parameters):
    return _labels([picture, "other"], "") | {"CLASS_ID": 0}


def features(picture, pair, parameters):
    return {"EMBEDDING": [float(len(picture)), 0.5]}


PIPELINES = {
    "sentiment": (sentiment, "text-classification", "TEXT"),
    "topics": (topics, "zero-shot-classification", "TEXT"),
    "people": (people, "token-classification", "TEXT"),
    "vectors": (vectors, "text-embedding", "TEXT"),
    "relevance": (relevance, "rerank", "TEXT"),
    "qa": (qa, "question-answering", "TEXT"),
    "objects": (objects, "detection", "IMAGE"),
    "kinds": (kinds, "image-classification", "IMAGE"),
    "features": (features, "image-embedding", "IMAGE"),
}


class StandIn:
    """An input that holds "poison" fails its request. One that is a key of `raising` raises."""

    def __init__(self):
        self.requests, self.raising = [], {}

    async def statistics(self):
        return [{"name": name} for name in PIPELINES]

    async def metadata(self, model):
        answer, _, tensor = PIPELINES[model]
        names = answer("[]", "a", {"candidate_labels": "a"})
        outputs = [{"name": name, "shape": [-1, 1]} for name in names]
        return {"inputs": [{"name": tensor}], "outputs": outputs}

    async def config(self, model):
        return {"max_batch_size": 64, "parameters": {"task": {"string_value": PIPELINES[model][1]}}}

    async def infer(self, model, inputs, parameters, *more):
        answer, _, tensor = PIPELINES[model]
        firsts = [cell.decode() for [cell] in inputs[tensor]]
        pairs = [cell.decode() for [cell] in inputs.get("TEXT_PAIR", [[b""]] * len(firsts))]
        self.requests.append((model, len(firsts), parameters))
        for first in firsts:
            if first in self.raising:
                raise self.raising[first]
            if "poison" in first:
                raise InvalidInput("it is poison")
        rows = [answer(*texts, parameters) for texts in zip(firsts, pairs, strict=True)]
        return {name: _tensor([row[name] for row in rows]) for name in rows[0]}

    async def close(self):
        pass


def _tensor(values):
    if isinstance(values[0], str):
        return np.array([[value.encode()] for value in values], object)
    return np.array(values).reshape(len(values), -1)
