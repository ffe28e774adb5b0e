"""Seeded image classifiers and embedders, against their own libraries."""

import io
import json
import logging

import numpy as np
import onnx
import pytest
import torch
import transformers as tf
from safetensors.torch import load_file, save_file
from torch import nn
from torchvision import transforms

from tests.support import tiny_images as tiny
from tests.support.in_process import load_stages
from tests.support.pictures import CAT, encoded, rgb
from tests.support.tiny_images import Classifier, embed, opened, reference
from tritonpipe.errors import ModelError


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    """As a PNG, which is never decoded small."""
    path = tmp_path_factory.mktemp("photo") / "cat.png"
    path.write_bytes(encoded(rgb(CAT)))
    return path


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def assert_close(found, expected):
    np.testing.assert_allclose(found, np.asarray(expected).ravel(), rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"problem_type": "multi_label_classification"},
        {"problem_type": "regression", "num_labels": 2},
        {"num_labels": 1},
    ],
)
def test_scores_are_those_of_transformers_pipeline(tmp_path, photo, keys):
    folder = tiny.save_resnet(tmp_path / "model", **keys)
    processor = tf.AutoImageProcessor.from_pretrained(folder, backend="pil")
    pipeline = tf.pipeline("image-classification", str(folder), image_processor=processor)

    found = sorted(Classifier(tmp_path, folder)(photo), key=lambda item: -item["score"])

    expected = pipeline(opened(photo), top_k=6)
    assert [item["label"] for item in found] == [item["label"] for item in expected]
    assert_close([item["score"] for item in found], [item["score"] for item in expected])


@pytest.mark.parametrize("architecture", ["test_resnet", *slow("test_vit", "test_efficientnet")])
@torch.no_grad()
def test_a_timm_model_gives_timms_scores_labels_and_features(tmp_path, photo, architecture):
    network, transform = tiny.save_timm(folder := tmp_path / "model", architecture)
    pixels = transform(opened(photo))[None]

    found = Classifier(tmp_path, folder)(photo)

    assert_close([item["score"] for item in found], network(pixels).softmax(1))
    assert found[281]["label"] == "tabby, tabby cat"
    features = network.forward_head(network.forward_features(pixels), pre_logits=True)
    assert_close(embed(tmp_path, folder, photo), features)


TRANSFORMER = tiny.TRANSFORMER | {"image_size": 224, "patch_size": 32}
FOUR_STAGES = {"depths": [1, 1, 1, 1]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "processor", "sizes", "embedding"),
    [
        ("DeiTForImageClassificationWithTeacher", "DeiT", TRANSFORMER, "cls"),
        ("BeitForImageClassification", "Beit", TRANSFORMER, "pooler"),
        ("IJepaForImageClassification", "ViT", TRANSFORMER, "mean"),
        ("ConvNextForImageClassification", "ConvNext", FOUR_STAGES, "pooler"),
        ("SwinForImageClassification", "ViT", FOUR_STAGES | {"embed_dim": 12}, "pooler"),
        ("RegNetForImageClassification", "ConvNext", FOUR_STAGES, "pooler"),
        ("LevitForImageClassification", "Levit", {"depths": [1, 1, 1]}, "pooler"),
        ("MobileNetV1ForImageClassification", "MobileNetV1", {}, "pooler"),
        ("MobileNetV2ForImageClassification", "MobileNetV2", {}, "pooler"),
        ("MobileViTForImageClassification", "MobileViT", {}, "pooler"),
    ],
)
def test_other_architectures_match_transformers(tmp_path, photo, name, processor, sizes, embedding):
    model_type, processor = getattr(tf, name), getattr(tf, f"{processor}ImageProcessorPil")()
    config = model_type.config_class(num_labels=5, **sizes)
    folder = tiny.save(tmp_path / "model", model_type, config, processor)

    logits = reference(model_type, folder, opened(photo)).logits
    assert_close(Classifier(tmp_path, folder).scores(photo), logits.softmax(1))
    outputs = reference(tf.AutoModel, folder, opened(photo))
    last = outputs.last_hidden_state
    pooled = {"pooler": outputs.pooler_output, "cls": last[:, 0], "mean": last.mean(1)}
    assert_close(embed(tmp_path, folder, photo), pooled[embedding])


def test_a_timm_model_with_more_labels_than_trained_classes_is_refused(tmp_path):
    tiny.save_timm(folder := tmp_path / "model", classes=2)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"label_names": ["a", "b", "c"]}))
    with pytest.raises(ModelError, match=r"3 labels, but config\.json has another num_classes"):
        Classifier(tmp_path, folder)


@pytest.mark.parametrize(
    ("top", "pretrained"),
    [
        ({"label_names": {1: "dog", 0: "cat"}}, {}),
        ({"label_names": ["n1", "n2"], "label_descriptions": {"n1": "cat", "n2": "dog"}}, {}),
        ({}, {"label_names": ["cat", "dog"], "num_classes": 2}),
    ],
)
def test_timm_labels_are_read_in_each_form_that_timm_saves(tmp_path, photo, top, pretrained):
    tiny.save_timm(folder := tmp_path / "model", classes=2, **pretrained)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | top))
    assert [item["label"] for item in Classifier(tmp_path, folder)(photo)] == ["cat", "dog"]


@pytest.mark.slow
@torch.no_grad()
def test_a_timm_model_with_two_branches_gives_timms_features(tmp_path, photo):
    network, transform = tiny.save_timm(folder := tmp_path / "model", "crossvit_9_240")
    branches = network.forward_features(transform(opened(photo))[None])
    assert_close(embed(tmp_path, folder, photo), network.forward_head(branches, pre_logits=True))


def test_a_classifier_under_task_detection_is_told_its_task(tmp_path):
    tiny.save_timm(tmp_path / "timm")
    for folder in tmp_path / "timm", tiny.save_resnet(tmp_path / "resnet"):
        with pytest.raises(ModelError, match="use task: image-classification"):
            load_stages(tmp_path, ["preprocess"], model=str(folder))


def test_a_model_with_no_classifier_head_is_refused(tmp_path):
    with pytest.raises(ModelError, match=r"no weights for classifier.*task: image-embedding"):
        Classifier(tmp_path, tiny.save_dinov2(tmp_path / "dinov2"))
    tiny.save_timm(tmp_path / "timm", classes=0)
    with pytest.raises(ModelError, match=r"no classifier head.*task: image-embedding"):
        Classifier(tmp_path, tmp_path / "timm")


def test_a_vits_embedding_is_its_class_token_and_never_an_untrained_pooler(tmp_path, photo):
    folder = tiny.save_vit(tmp_path / "model")
    tokens = reference(tf.AutoModel, folder, opened(photo)).last_hidden_state

    assert_close(embed(tmp_path, folder, photo), tokens[:, 0])
    mean = embed(tmp_path, folder, photo, pooling="mean", normalize=True)
    assert_close(mean, nn.functional.normalize(tokens.mean(1)))
    with pytest.raises(ModelError, match="no trained pooler; set pooling to cls or mean"):
        embed(tmp_path, folder, photo, pooling="pooler")


def test_a_pooler_that_the_checkpoint_holds_can_be_asked_for(tmp_path, photo):
    folder = tiny.save_vit(tmp_path / "model", tf.ViTModel)
    pooled = reference(tf.AutoModel, folder, opened(photo)).pooler_output
    assert_close(embed(tmp_path, folder, photo, pooling="pooler"), pooled)


def test_a_resnets_embedding_is_its_pooled_map(tmp_path, photo):
    folder = tiny.save_resnet(tmp_path / "model")
    pooled = reference(tf.AutoModel, folder, opened(photo)).pooler_output

    assert_close(embed(tmp_path, folder, photo), pooled)
    assert_close(embed(tmp_path, folder, photo, pooling="mean"), pooled)
    with pytest.raises(ModelError, match="no class token"):
        embed(tmp_path, folder, photo, pooling="cls")


@torch.no_grad()
def test_clips_embedding_is_in_the_space_of_its_texts(tmp_path, photo):
    text = {"hidden_size": 8, "num_hidden_layers": 1, "intermediate_size": 8, "vocab_size": 9}
    config = tf.CLIPConfig(text_config=text, vision_config=tiny.TRANSFORMER, projection_dim=12)
    processor = tf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=tiny.SQUARE)
    folder = tiny.save(tmp_path / "model", tf.CLIPModel, config, processor)
    pixels = tiny.pixel_values(folder, opened(photo))

    both = tf.CLIPModel.from_pretrained(folder)(torch.tensor([[1, 2]]), pixels)

    assert_close(embed(tmp_path, folder, photo, normalize=True), both.image_embeds)


def test_a_model_that_masks_patches_at_random_is_refused(tmp_path, photo):
    config, processor = tf.ViTMAEConfig(**tiny.TRANSFORMER), tf.ViTImageProcessorPil(size=32)
    folder = tiny.save(tmp_path / "model", tf.ViTMAEModel, config, processor)
    with pytest.raises(ModelError, match="another answer each time"):
        embed(tmp_path, folder, photo)


def test_a_size_that_the_network_does_not_take_is_refused(tmp_path):
    with pytest.raises(ModelError, match="does not run on 64x64 pictures"):
        Classifier(tmp_path, tiny.save_vit(tmp_path / "model"), input_size=64)


def test_weights_with_nan_are_refused(tmp_path):
    weights = tiny.save_resnet(tmp_path / "model") / "model.safetensors"
    state = {name: tensor.clone() for name, tensor in load_file(weights).items()}
    state["classifier.1.bias"][2] = torch.nan
    save_file(state, weights)
    with pytest.raises(ModelError, match="NaN or infinity"):
        Classifier(tmp_path, weights.parent)


def small_network(*last):
    layers = lambda: nn.Sequential(  # noqa: E731
        nn.Conv2d(3, 8, 5, 4), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 13 * 13, 3), *last
    )
    return tiny.seeded(layers)


def export(network, path, shape=(1, 3, 56, 56), **metadata):
    example = torch.zeros(shape)
    if path.suffix == ".pt2":
        torch.export.save(torch.export.export(network, (example,)), path)
    elif path.suffix == ".onnx":
        torch.onnx.export(network, (example,), buffer := io.BytesIO(), dynamo=False)
        model = onnx.load_from_string(buffer.getvalue())
        onnx.helper.set_model_props(model, {k: str(v) for k, v in metadata.items()})
        onnx.save(model, path)
    else:
        torch.jit.save(
            torch.jit.trace(network, example), path, {"config.txt": json.dumps(metadata)}
        )
    return path


def torchvision_input(photo, resize, mean=0.0, std=1.0):
    steps = [transforms.Resize(resize), transforms.CenterCrop(56), transforms.ToTensor()]
    return transforms.Normalize(mean, std)(transforms.Compose(steps)(opened(photo)))[None]


@pytest.mark.parametrize("suffix", [".onnx", *slow(".pt2", ".torchscript")])
@torch.no_grad()
def test_a_bare_export_gets_imagenets_recipe_and_says_so(tmp_path, photo, caplog, suffix):
    network = small_network()
    (tmp_path / "names.txt").write_text("cat\ndog\nbird")
    path = export(network, tmp_path / f"model{suffix}")

    with caplog.at_level(logging.WARNING):
        found = Classifier(tmp_path, path, labels="names.txt", input_size=56)(photo)

    pixels = torchvision_input(photo, 64, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    assert_close([item["score"] for item in found], network(pixels).softmax(1))
    assert [item["label"] for item in found] == ["cat", "dog", "bird"]
    for assumption in ("ImageNet's pixels 0..1", "center crop 56x56", "logits for a softmax"):
        assert assumption in caplog.text


@torch.no_grad()
def test_an_export_whose_keys_are_stated_gets_them_with_no_warning(tmp_path, photo, caplog):
    network = small_network()
    path = export(network, tmp_path / "model.onnx")
    keys = {"resize": "stretch", "mean": 0.5, "std": 0.5, "channels": "bgr"}

    found = Classifier(tmp_path, path, activation="sigmoid", **keys)(photo)

    logits = network(torchvision_input(photo, (56, 56), 0.5, 0.5).flip(1))
    assert_close([item["score"] for item in found], logits.sigmoid())
    assert [item["label"] for item in found] == ["0", "1", "2"]
    assert_close(embed(tmp_path, path, photo, **keys), logits)
    assert "warning" not in caplog.text


@pytest.mark.parametrize("suffix", [".onnx", *slow(".torchscript")])
@torch.no_grad()
def test_an_ultralytics_export_is_read_from_its_metadata(tmp_path, photo, caplog, suffix):
    network = small_network(nn.Softmax(1))
    metadata = {"task": "classify", "names": {0: "a", 1: "b", 2: "c"}, "imgsz": [56, 56]}
    path = export(network, tmp_path / f"model{suffix}", author="Ultralytics", **metadata)

    found = Classifier(tmp_path, path)(photo)

    assert_close([item["score"] for item in found], network(torchvision_input(photo, 56)))
    assert [item["label"] for item in found] == ["a", "b", "c"]
    assert "warning" not in caplog.text
    with pytest.raises(ModelError, match="class probabilities only"):
        embed(tmp_path, path, photo)


@torch.no_grad()
def test_probabilities_get_no_second_softmax(tmp_path, photo):
    network = small_network(nn.Softmax(1))
    classifier = Classifier(tmp_path, export(network, tmp_path / "m.onnx"), pixel_range="0..1")
    assert_close(classifier.scores(photo), network(torchvision_input(photo, 64)))


class ChannelsLastMap(nn.Conv2d):
    def forward(self, pixels):
        return super().forward(pixels).permute(0, 2, 3, 1)


@torch.no_grad()
def test_a_feature_map_with_its_channels_last_is_averaged_over_its_cells(tmp_path, photo):
    network = tiny.seeded(lambda: ChannelsLastMap(3, 12, 14, 14))
    path = export(network, tmp_path / "model.onnx")
    found = embed(tmp_path, path, photo, pooling="mean", pixel_range="0..1")
    assert_close(found, network(torchvision_input(photo, 64)).mean((1, 2)))


class TokensAndFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 8, 14, 14)

    def forward(self, pixels):
        tokens = self.patches(pixels).flatten(2).transpose(1, 2)
        return {"last_hidden_state": tokens, "pooler_output": tokens[:, 0].tanh()}


@pytest.mark.slow
@torch.no_grad()
def test_of_several_outputs_the_user_chooses_the_embedding(tmp_path, photo):
    network = tiny.seeded(TokensAndFirst)
    path, keys = export(network, tmp_path / "model.pt2"), {"pixel_range": "0..1"}
    tokens, pooled = network(torchvision_input(photo, 64)).values()

    with pytest.raises(ModelError, match=r"set output to .*last_hidden_state.*pooler_output"):
        embed(tmp_path, path, photo, **keys)
    with pytest.raises(ModelError, match="set pooling to cls or mean"):
        embed(tmp_path, path, photo, output="last_hidden_state", **keys)
    assert_close(embed(tmp_path, path, photo, pooling="mean", **keys), tokens.mean(1))
    assert_close(embed(tmp_path, path, photo, output="pooler_output", **keys), pooled)


@pytest.mark.parametrize(
    ("network", "exporting", "keys", "message"),
    [
        (small_network(), {}, {"labels": "imagenet"}, "3 classes, but there are 1000 labels"),
        (small_network(), {}, {"input_size": 64}, "takes 56x56 pictures only"),
        (small_network(nn.Hardtanh(0.5, 0.9)), {}, {}, "set activation"),
        (nn.Conv2d(3, 4, 8, 8), {}, {}, "no classifier; a detector needs task: detection"),
        (small_network(), {"task": "detect", "names": ["a"]}, {}, 'the task "detect"'),
        (nn.Flatten(), {"shape": (1, 8, 8, 3)}, {}, "set pixel_range"),
    ],
)
def test_an_export_that_would_be_misread_is_refused(tmp_path, network, exporting, keys, message):
    with pytest.raises(ModelError, match=message):
        Classifier(tmp_path, export(network, tmp_path / "model.onnx", **exporting), **keys)
