# Your own Python functions, after a detector and before a tokenizer.
version: 1
pipelines:
  objects:
    task: detection
    model: facebook/detr-resnet-50
    after:
      - function: blur.py:blur_persons
        outputs: {BLURRED: BYTES, PERSONS: INT32}
        options: {blocks: 6}
  sentiment:
    task: text-classification
    model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
    before: clean.py:clean
