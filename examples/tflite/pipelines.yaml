# Two kinds of .tflite file. Put them beside this one.
version: 1
pipelines:
  objects:                           # an SSD from the TensorFlow zoo: translated to torch, for any device
    task: detection
    model: ssd_mobilenet_v1.tflite
    labels: coco91                   # or a label file; leave it out if the model carries its own
  yolo:                              # any other runs in LiteRT, on the CPU: install the [litert] extra
    task: detection
    model: yolov8n_int8.tflite
