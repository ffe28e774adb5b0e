# The detector for count.sh and several_sources.sh. Any detection pipeline will do.
version: 1
pipelines:
  objects:
    task: detection
    model: facebook/detr-resnet-50
    iou_threshold: 0.5   # without NMS, DETR can give one person two boxes, and so two tracks
    input_size: 360      # the clips' own height; DETR's usual 800 is slow on a CPU
