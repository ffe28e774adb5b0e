"""The record, in a rendered repository, of the hash of every file that was written.

It is what tells a stale file, which may be replaced or removed, from an edited or a foreign one.
"""

import hashlib
import json
from pathlib import Path

MANIFEST = ".tritonpipe.json"

Hashes = dict[str, list[str]]


def file_hash(data: bytes) -> str:
    # git on Windows may change line ends, which is no edit.
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def read_manifest(folder: Path) -> Hashes:
    try:
        listed = json.loads((folder / MANIFEST).read_bytes())["files"]
        return {path: hashes.split() for path, hashes in listed.items()}
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # With no record, every file that differs counts as someone's own.


def manifest_bytes(hashes: Hashes) -> bytes:
    listed = {path: " ".join(dict.fromkeys(values)) for path, values in hashes.items()}
    return (json.dumps({"version": 1, "files": listed}, indent=2) + "\n").encode()
