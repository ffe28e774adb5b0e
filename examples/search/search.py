"""Searches a folder's texts: `python search.py FOLDER "a question"`, with `tritonpipe serve` on.

Embeddings pick candidates from all the paragraphs. The slower reranker then reads only those.
"""

import argparse
import re
from pathlib import Path

import numpy as np

from tritonpipe import Client

CANDIDATES = 20

parser = argparse.ArgumentParser(description="Search the .txt and .md files in a folder.")
parser.add_argument("folder", type=Path)
parser.add_argument("query")
parser.add_argument("--top", type=int, default=3, help="how many paragraphs to show")
parser.add_argument("--url", default="http://127.0.0.1:8000")
arguments = parser.parse_args()

paragraphs = [
    (path, " ".join(paragraph.split()))
    for path in sorted(arguments.folder.rglob("*"))
    if path.suffix.lower() in (".txt", ".md") and path.is_file()
    for paragraph in re.split(r"\n\s*\n", path.read_text("utf-8-sig", errors="replace"))
    if paragraph.strip()
]
if not paragraphs:
    parser.error(f"{arguments.folder} holds no text in .txt or .md files")

with Client(arguments.url) as client:
    # These vectors have length 1, so their product is their cosine. A real index would keep them.
    vectors = client.embed([text for _, text in paragraphs], long_text="window")
    cosines = vectors @ client.embed(arguments.query).embedding
    candidates = [paragraphs[index] for index in np.argsort(-cosines)[:CANDIDATES]]

    texts = [text for _, text in candidates]
    for hit in client.rerank(arguments.query, texts, top_n=arguments.top, long_text="window"):
        print(f"{hit.score:.3f}  {candidates[hit.index][0]}\n       {hit.document[:200]}")
