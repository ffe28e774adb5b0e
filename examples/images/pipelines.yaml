# Image classifiers and embedders. A local transformers or timm folder works the same way.
version: 1
pipelines:
  kinds:
    task: image-classification
    model: microsoft/resnet-50       # or timm/resnet18.a1_in1k, or yolov8n-cls.onnx
  features:
    task: image-embedding
    model: facebook/dinov2-small
    normalize: true                  # so that a dot product is the cosine
  describe:
    combine: [kinds, features]       # one picture in; labels and an embedding out
