# Try: python search.py FOLDER "your question", while `tritonpipe serve` runs here.
version: 1
pipelines:
  vectors:
    task: text-embedding
    model: sentence-transformers/all-MiniLM-L6-v2
  relevance:
    task: rerank
    model: cross-encoder/ms-marco-MiniLM-L6-v2
