# A detector that feeds a classifier and an embedder, within one request:
#   tritonpipe detect PICTURE --spec examples/cascade
version: 1
pipelines:
  objects:
    task: detection
    model: facebook/detr-resnet-50
    crops:
      breed: {pipeline: kinds, classes: [dog, cat, bird], margin: 0.1}
      look: {pipeline: features, classes: person, min_side: 32, max_crops: 20}
  kinds:                             # can still be called alone
    task: image-classification
    model: microsoft/resnet-50
  features:
    task: image-embedding
    model: facebook/dinov2-small
    normalize: true                  # so that a dot product is the cosine
