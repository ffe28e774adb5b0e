"""Seeded image classifiers and embedders, and their stages chained in the test's own process."""

import json

import numpy as np
import timm
import torch
import transformers as tf
from PIL import Image

from tests.support.in_process import load_stages

LABELS = ("cat", "cup", "rocket", "crane", "crane", "<b>")
_TRANSFORMER = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}
TRANSFORMER = _TRANSFORMER | {"intermediate_size": 32}
SQUARE = {"height": 32, "width": 32}


@torch.no_grad()
def seeded(build):
    """A network whose every weight and batch norm has a part in its answer."""
    torch.manual_seed(0)
    network = build().eval()
    for name, tensor in network.state_dict().items():
        if name.endswith("running_var") or (name.endswith("weight") and tensor.ndim == 1):
            tensor.uniform_(0.7, 1.3)
        elif name.endswith("weight") and tensor.ndim in (2, 4):
            tensor.normal_(std=tensor[0].numel() ** -0.5)
        elif name.endswith(("bias", "running_mean")):
            tensor.normal_(std=0.1)
    return network


def save(folder, model_type, config, processor):
    seeded(lambda: model_type(config)).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def save_resnet(folder, **keys):
    labels = {} if "num_labels" in keys else {"id2label": dict(enumerate(LABELS))}
    config = tf.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 32], depths=[2, 1], **labels | keys
    )
    processor = tf.ConvNextImageProcessorPil(size={"shortest_edge": 48}, crop_pct=0.875)
    return save(folder, tf.ResNetForImageClassification, config, processor)


def save_vit(folder, model_type=tf.ViTForImageClassification):
    config = tf.ViTConfig(**TRANSFORMER, id2label=dict(enumerate(LABELS)))
    return save(folder, model_type, config, tf.ViTImageProcessorPil(size=SQUARE))


def save_dinov2(folder):
    processor = tf.BitImageProcessorPil(size={"shortest_edge": 37}, crop_size=SQUARE)
    return save(folder, tf.Dinov2Model, tf.Dinov2Config(**_TRANSFORMER), processor)


def save_timm(folder, architecture="test_resnet", classes=1000, **preprocessing):
    """Returns the network, and timm's own transform for it."""
    network = seeded(lambda: timm.create_model(architecture, num_classes=classes))
    network.pretrained_cfg = network.pretrained_cfg | preprocessing
    timm.models._hub.save_for_hf(network, folder, safe_serialization=True)
    return network, timm_transform(network.pretrained_cfg)


def timm_transform(pretrained_cfg):
    return timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg))


def opened(path):
    return Image.open(path).convert("RGB")


def pixel_values(folder, *images):
    """What the model's own processor makes of pictures, with Pillow."""
    processor = tf.AutoImageProcessor.from_pretrained(folder, backend="pil")
    return processor(list(images), return_tensors="pt")["pixel_values"]


@torch.no_grad()
def reference(auto_class, folder, *images):
    return auto_class.from_pretrained(folder)(pixel_values=pixel_values(folder, *images))


class Classifier:
    def __init__(self, folder, model, **keys):
        keys = {"task": "image-classification", "model": str(model), "precision": "fp32"} | keys
        self.stages = load_stages(folder, ["preprocess", "classifier", "labels"], **keys)

    def __call__(self, path):
        """Every class, by its id."""
        preprocess, network, labels = self.stages
        reply = labels({"top_labels": 10**5}, **network(**preprocess(IMAGE=[path.read_bytes()])))
        return sorted(json.loads(reply["RESULT"][0, 0])["labels"], key=lambda c: c["class_id"])

    def scores(self, path):
        return np.array([item["score"] for item in self(path)])


def embed(folder, model, path, **keys):
    keys = {"task": "image-embedding", "model": str(model), "precision": "fp32"} | keys
    preprocess, network = load_stages(folder, ["preprocess", "embedder"], **keys)
    return network(**preprocess(IMAGE=[path.read_bytes()]))["EMBEDDING"][0]
