"""Each image model's resize, crop and scaling, against its own library's."""

import json
import tracemalloc

import numpy as np
import pytest
import timm
import transformers as tf
from PIL import Image, ImageOps
from torchvision import transforms

from tests.support.in_process import load_stages
from tests.support.pictures import CAT, encoded, noise, rgb
from tests.support.tiny_images import pixel_values, timm_transform
from tritonpipe.contract.settings import ImageModel
from tritonpipe.errors import ModelError
from tritonpipe.models import image_processors
from tritonpipe.models.image_models import describe_image_model
from tritonpipe.models.timm_folder import imagenet_labels
from tritonpipe.vision.framing import Picture, Size

# Their margins are odd in both ways of rounding, and two are enlarged.
PICTURES = [noise(*shape) for shape in [(300, 451), (417, 300), (311, 300), (30, 47), (5, 400)]]
SQUARE = {"height": 40, "width": 40}


def folder_with(tmp_path, config, processor=None):
    (tmp_path / "config.json").write_text(json.dumps(config))
    if processor:
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    return tmp_path


def describe(folder, **keys):
    return describe_image_model(ImageModel(model=str(folder), **keys), folder)


def assert_same_input(card, transform):
    """To within one grey level, where Pillow is given a part of the picture."""
    mean, std = np.array(card.scaling.mean), np.array(card.scaling.std)
    for pixels in PICTURES:
        ours = card.crop.apply(Picture(pixels, Size(*pixels.shape[:2])))
        ours = ours[..., ::-1] if card.channels == "bgr" else ours
        theirs = (transform(Image.fromarray(pixels)).permute(1, 2, 0).numpy() * std + mean) * 255
        np.testing.assert_allclose(ours, theirs, atol=1.01 if len(pixels) == 5 else 0.01)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        *((name, {}) for name in image_processors._PROCESSORS if name != "DINOv3ViT"),
        ("ConvNext", {"size": 224, "crop_pct": 0.9}),
        ("ConvNext", {"size": {"shortest_edge": 383}}),
        ("ViT", {"size": {"height": 30, "width": 50}, "resample": 1, "do_normalize": False}),
        ("ViT", {"size": 48, "do_rescale": False, "image_mean": 120, "image_std": 60}),
        ("Beit", {"size": 48, "crop_size": 41, "do_center_crop": True, "resample": 2}),
        ("DeiT", {"size": 34, "crop_size": 40}),
        ("PoolFormer", {"size": 40, "crop_size": 40, "crop_pct": 0.8}),
        ("EfficientNet", {"size": SQUARE, "resample": 0, "rescale_offset": True}),
        ("EfficientNet", {"size": SQUARE, "rescale_factor": 1 / 127.5, "include_top": False}),
    ],
)
def test_a_transformers_model_gets_what_its_processor_gives(tmp_path, name, keys):
    processor = {"image_processor_type": f"{name}ImageProcessor"} | keys
    folder = folder_with(tmp_path, {"model_type": "vit"}, processor)

    assert_same_input(describe(folder), lambda image: pixel_values(folder, image)[0])


def test_dinov3_gets_what_its_processor_gives_but_for_rounding(tmp_path):
    card = describe(folder_with(tmp_path, {"model_type": "dinov3_vit"}, {"do_resize": True}))

    ours = card.crop.apply(Picture(PICTURES[0], Size(300, 451))) / 255

    theirs = tf.DINOv3ViTImageProcessor()(PICTURES[0])["pixel_values"][0].permute(1, 2, 0)
    np.testing.assert_allclose((ours - card.scaling.mean) / card.scaling.std, theirs, atol=0.02)


def test_a_file_that_names_no_processor_gets_that_of_its_model_type():
    known = tf.models.auto.image_processing_auto.IMAGE_PROCESSOR_MAPPING_NAMES
    listed = [name for names in image_processors._MODEL_TYPES.values() for name in names]
    for model_type in [*listed, "vit", "deit", "clip", "mobilenet_v2"]:
        ours = image_processors._processor_name({}, {"model_type": model_type})
        assert f"{ours}ImageProcessor" == known[model_type]["torchvision"]


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"crop_pct": 0.95, "interpolation": "bilinear", "mean": [0.5], "std": [0.2]},
        {"crop_pct": 0.9, "crop_mode": "squash"},
        {"crop_pct": 0.9, "crop_mode": "border"},
        {"crop_pct": 1.15},
        {"input_size": [3, 64, 96], "interpolation": "lanczos"},
    ],
)
def test_a_timm_model_gets_what_its_transform_gives(tmp_path, keys):
    stated = {"input_size": [3, 64, 64]} | keys
    folder = folder_with(tmp_path, {"architecture": "resnet18", "pretrained_cfg": stated})

    assert_same_input(describe(folder), timm_transform(stated))


@pytest.mark.parametrize(
    ("keys", "as_if"),
    [
        ({"input_size": 96}, {"input_size": [3, 96, 96]}),
        ({"crop_pct": 1, "resample": "box"}, {"crop_pct": 1, "interpolation": "box"}),
        ({"resize": "stretch"}, {"crop_pct": 1, "crop_mode": "squash"}),
    ],
)
def test_the_users_keys_go_before_the_models(tmp_path, keys, as_if):
    stated = {"input_size": [3, 64, 64], "crop_pct": 0.95}
    folder = folder_with(tmp_path, {"pretrained_cfg": stated})

    assert_same_input(describe(folder, **keys), timm_transform(stated | as_if))


@pytest.mark.parametrize("count", [1000, 11221, 11821, 21841, 21842, 21843])
def test_imagenet_labels_are_timms(count):
    info = timm.data.ImageNetInfo(timm.data.infer_imagenet_subset({"num_classes": count}))
    assert list(imagenet_labels(count)) == info.label_descriptions()


@pytest.mark.parametrize(
    ("config", "processor", "message"),
    [
        ({}, {"image_processor_type": "PerceiverImageProcessor"}, "PerceiverImageProcessor, is n"),
        ({"model_type": "imagegpt"}, {"size": 32}, 'processor of "imagegpt" is not served'),
        ({"model_type": "bert"}, None, "no preprocessor_config.json"),
        ({"model_type": "vit"}, {"do_resize": False}, "do_resize off"),
        ({"model_type": "vit"}, {"size": {"shortest_edge": 9, "longest_edge": 9}}, "has the size"),
        ({"model_type": "clip"}, {"do_center_crop": False}, "no fixed size"),
        ({"model_type": "vit"}, {"resample": 9}, "malformed"),
        ({"pretrained_cfg": {"input_size": [1, 28, 28]}}, None, "1 channels"),
        ({"pretrained_cfg": {"crop_mode": "rrc"}}, None, 'crop_mode "rrc"'),
    ],
)
def test_preprocessing_that_is_not_served_is_refused_by_name(tmp_path, config, processor, message):
    with pytest.raises(ModelError, match=message):
        describe(folder_with(tmp_path, config, processor))


@pytest.fixture
def crop_of(tmp_path):
    """The preprocess stage of a model that takes 64 of a short side of 80, by bicubic."""
    folder_with(tmp_path, {"pretrained_cfg": {"input_size": [3, 64, 64], "crop_pct": 0.8}})
    [stage] = load_stages(tmp_path, ["preprocess"], task="image-embedding", model=str(tmp_path))
    return lambda data: stage(IMAGE=[data])["tritonpipe.crop"][0].astype(int)


def torchvision_crop(image):
    resized = transforms.Resize(80, transforms.InterpolationMode.BICUBIC)(image.convert("RGB"))
    return np.asarray(transforms.CenterCrop(64)(resized))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_upright_before_it_is_cropped(crop_of, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    (path := tmp_path / "turned.png").write_bytes(encoded(rgb(CAT)[:121, :200], exif=exif))

    upright = ImageOps.exif_transpose(Image.open(path))

    assert np.abs(crop_of(path.read_bytes()) - torchvision_crop(upright)).max() <= 2


def test_a_large_grey_picture_is_shrunk_with_the_models_filter(crop_of):
    image = Image.fromarray(rgb(CAT)).convert("L").resize((2400, 1800), Image.Resampling.NEAREST)

    assert np.array_equal(crop_of(encoded(image, "BMP")), torchvision_crop(image))


def test_a_thin_picture_is_never_enlarged_whole(crop_of):
    pixels = np.zeros((1, 999_999, 3), np.uint8)
    pixels[:, 499_990:500_010] = 200
    data = encoded(pixels)

    tracemalloc.start()
    crop = crop_of(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (crop == 200).all()
    assert peak < 50 * 2**20  # Enlarged whole, it would take 19 GB.
