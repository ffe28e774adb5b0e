# yaml-language-server: $schema=pipelines.schema.json
# `tritonpipe serve` runs these pipelines; `tritonpipe render` writes their model repository.
version: 1
pipelines:
  objects:                           # clients call a pipeline by this name
    task: detection
    model: facebook/detr-resnet-50   # a hub id, torchvision:NAME, or a file or folder
    score_threshold: 0.5
    fastdeploy: [yolov5, ppdet]      # also serve FastDeploy's two interfaces under these names
    # A request that has waited for `timeout` seconds at a stage is refused with 503.
    # timeout: 60
    # class_thresholds: {person: 0.8}
    # labels: names.txt              # if the model has none of its own
  sentiment:
    task: text-classification        # docs/text.md has the other text tasks
    model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
    # timeout: 30
    # before: clean.py:clean         # your own step: def clean(text: str) -> str
  analyze:
    combine: [objects, sentiment]    # a picture and a text in one request
