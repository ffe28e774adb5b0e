"""LitServe with batching, as its docs set it up. Usage: peer_litserve.py WORK DATA DEVICE PORT"""

import base64
import sys
from pathlib import Path
from typing import Any

import litserve

from plain import PLAIN, Arrays
from works import WORKS


class Api(litserve.LitAPI):
    def __init__(self, work: str, data: str) -> None:
        super().__init__(max_batch_size=WORKS[work].clients, batch_timeout=0.01)
        self._work, self._data = work, Path(data)

    def setup(self, device: str) -> None:
        self._plain = PLAIN[self._work](self._data, device)

    def decode_request(self, request: dict[str, str]) -> Arrays:
        return self._plain.before(base64.b64decode(request["item"]))

    def batch(self, inputs: list[Arrays]) -> list[Arrays]:
        return inputs

    def predict(self, batch: list[Arrays]) -> list[Arrays]:
        return [item | raw for item, raw in zip(batch, self._plain.network(batch), strict=True)]

    def encode_response(self, output: Arrays) -> Any:
        pictures = ("pixel_values", "pixels")
        return self._plain.after({k: v for k, v in output.items() if k not in pictures})


if __name__ == "__main__":
    work, data, device, port = sys.argv[1:]
    server = litserve.LitServer(Api(work, data), accelerator=device, devices=1, timeout=False)
    server.run(host="127.0.0.1", port=int(port), log_level="error", generate_client_file=False)
