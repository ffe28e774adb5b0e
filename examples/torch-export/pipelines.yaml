# Files from torch.export and TorchScript. Put them beside this one.
version: 1
pipelines:
  objects:
    task: detection
    model: rtdetr.pt2
    head: rtdetr                     # its shapes would fit detr too
    labels: coco80
  small:
    task: detection
    model: yolov5n.torchscript
    input_size: 416                  # a plain trace does not record it
    labels: coco80
