# Try: tritonpipe classify --model people "Ada Lovelace lived in London."
version: 1
pipelines:
  relevance:                         # a pair in, one score out; see --pair
    task: text-classification
    model: cross-encoder/ms-marco-MiniLM-L6-v2
  people:
    task: token-classification
    model: dslim/bert-base-NER
  gaps:                              # "Paris is the [MASK] of France."
    task: fill-mask
    model: distilbert/distilbert-base-uncased
  qa:                                # a question and a context in, the part that answers it out
    task: question-answering
    model: distilbert/distilbert-base-cased-distilled-squad
