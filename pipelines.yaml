# yaml-language-server: $schema=pipelines.schema.json
version: 1
pipelines:
  objects:
    task: detection
    model: facebook/detr-resnet-50   # a hub id, torchvision:NAME, or a file or folder
    score_threshold: 0.5
    fastdeploy: [yolov5, ppdet]      # also serve FastDeploy's two interfaces under these names
  sentiment:
    task: text-classification
    model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
  analyze:
    combine: [objects, sentiment]    # a picture and a text in one request
