# torchvision's SSDs, with their published COCO weights.
version: 1
pipelines:
  objects:
    task: detection
    model: torchvision:ssdlite320_mobilenet_v3_large   # or torchvision:ssd300_vgg16
    # For a model that you trained:
    # weights: ssdlite.pth
    # labels: labels.txt
