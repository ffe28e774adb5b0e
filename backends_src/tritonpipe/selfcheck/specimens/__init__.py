"""Specimens: one test network of each kind that tritonpipe serves. A new kind is one entry here."""

from tritonpipe.selfcheck.specimens import (
    hub_detectors,
    images,
    texts,
    tflite_ssd,
    torchvision_ssds,
    yolo,
)
from tritonpipe.selfcheck.specimens.specimen import Specimen

SPECIMENS: dict[str, type[Specimen]] = {
    "detr": hub_detectors.HubDetr,
    "rtdetr": hub_detectors.RtDetr,
    "ssd300": torchvision_ssds.Ssd300,
    "ssdlite": torchvision_ssds.SsdLite,
    "ssd-tflite": tflite_ssd.TfliteSsd,
    "yolo-torchscript": yolo.TorchScriptYolo,
    "yolo-pt2": yolo.Pt2Yolo,
    "yolo-onnx": yolo.OnnxYolo,
    "resnet50": images.ResNet50,
    "vit": images.Vit,
    "distilbert": texts.Sentiment,
    "bert-ner": texts.Ner,
    "fill-mask": texts.MaskedLm,
    "minilm": texts.SentenceEmbedder,
    "electra": texts.Electra,
}
