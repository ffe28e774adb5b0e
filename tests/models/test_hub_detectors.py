"""Each kind of hub detector, with seeded weights, beside transformers' own processing."""

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

from tests.support.in_process import Pipeline
from tests.support.kserve import assert_detections, torch_rows
from tests.support.pictures import COFFEE, encoded
from tritonpipe.contract.settings import DetectorModel
from tritonpipe.models.detectors import describe_detector
from tritonpipe.selfcheck.specimens.weights import calibrate

pytestmark = pytest.mark.filterwarnings("ignore")

PHOTO = Image.open(COFFEE)
SHORTEST = {"size": {"shortest_edge": 100, "longest_edge": 170}}
SQUARE = {"size": {"height": 128, "width": 128}}
FITTED = {"size": {"max_height": 128, "max_width": 128}}
PADDED = FITTED | {"do_pad": True, "pad_size": {"height": 128, "width": 128}}
SIZES = [(192, 144), (56, 80)]
SPREADS = {r"bbox_\w+(\.\d)?\.layers\.2": (0, 0.3), "o_proj|out_proj|output_proj|fc2": (0, 0.3)}


def resnet(*stages):
    return hf.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 32, 64], depths=[1] * 4, out_indices=stages
    )


def detr(*stages, **keys):
    sizes = {"encoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "d_model": 32}
    return sizes | {"backbone_config": resnet(*stages)} | keys


def real_time(backbone):
    sizes = {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "encoder_in_channels": [16, 32, 64]}
    sizes |= {"encoder_hidden_dim": 32, "d_model": 32, "decoder_in_channels": [32] * 3}
    return sizes | {"backbone_config": backbone}


def rtdetr():
    return real_time(
        hf.RTDetrResNetConfig(
            embedding_size=8, hidden_sizes=[8, 16, 32, 64], depths=[1] * 4, out_indices=[2, 3, 4]
        )
    )


def d_fine():
    return real_time(
        hf.HGNetV2Config(
            stem_channels=[3, 8, 8],
            stage_in_channels=[8, 8, 16, 32],
            stage_mid_channels=[8] * 4,
            stage_out_channels=[8, 16, 32, 64],
            hidden_sizes=[8, 16, 32, 64],
            stage_num_blocks=[1] * 4,
            stage_numb_of_layers=[1] * 4,
            out_indices=[2, 3, 4],
        )
    )


def on_vit(backbone, **keys):
    vit = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 16}
    config = backbone(image_size=128, out_indices=[1, 2], **vit)
    return {"backbone_config": config, "d_model": 64, "decoder_ffn_dim": 32, "group_detr": 1} | keys


ARCHITECTURES = {
    "detr": lambda: detr(4),
    "table-transformer": lambda: detr(4),
    "conditional_detr": lambda: detr(4),
    "dab-detr": lambda: detr(4, hidden_size=32),
    "deformable_detr": lambda: detr(2, 3, 4),
    "yolos": lambda: {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 32,
        "image_size": [96, 160],
        "num_detection_tokens": 12,
    },
    "rt_detr": rtdetr,
    "rt_detr_v2": rtdetr,
    "d_fine": d_fine,
    "deimv2": d_fine,
    "lw_detr": lambda: on_vit(hf.LwDetrViTConfig, projector_scale_factors=[1.0]),
    "rf_detr": lambda: on_vit(hf.RfDetrDinov2Config),
}


def save(folder, model_type, processor):
    torch.manual_seed(0)
    keys = ARCHITECTURES[model_type]() | {"num_labels": 3, "num_queries": 12, "decoder_layers": 2}
    model = hf.AutoModelForObjectDetection.from_config(hf.AutoConfig.for_model(model_type, **keys))
    for name, parameter in model.named_parameters():
        if "embeddings" in name or "query" in name:  # Or all queries would be alike.
            parameter.data.normal_()
    calibrate(model, lambda: model(**processor(PHOTO, return_tensors="pt")), SPREADS)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return hf.AutoModelForObjectDetection.from_pretrained(folder)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("model_type", "processor_name", "keys"),
    [
        slow("detr", "Detr", SHORTEST),
        slow("detr", "Detr", FITTED),
        ("detr", "Detr", PADDED),
        slow("table-transformer", "Detr", SHORTEST),
        slow("conditional_detr", "ConditionalDetr", SHORTEST),
        slow("dab-detr", "ConditionalDetr", SHORTEST),
        slow("deformable_detr", "DeformableDetr", SHORTEST),
        ("yolos", "Yolos", SHORTEST),
        slow("rt_detr", "RTDetr", SQUARE),
        ("rt_detr", "RTDetr", PADDED),
        slow("rt_detr_v2", "RTDetr", PADDED | {"do_normalize": True}),
        slow("d_fine", "RTDetr", SQUARE),
        slow("deimv2", "RTDetr", SQUARE | {"do_normalize": True}),
        slow("lw_detr", "DeformableDetr", SQUARE),
        ("rf_detr", "RfDetr", SQUARE),
    ],
)
def test_a_hub_detector_gives_transformers_detections(tmp_path, model_type, processor_name, keys):
    processor = getattr(hf, f"{processor_name}ImageProcessor")(**keys)
    model = save(tmp_path / "model", model_type, processor)
    pipeline = Pipeline(tmp_path, "model", precision="fp32")
    answers = []
    # Seeded networks magnify rounding. Multiples of 8, halved or doubled, need none.
    for width, height in [(256, 128), (64, 128)] if SQUARE["size"] == keys["size"] else SIZES:
        pixels = np.array(PHOTO.resize((width, height))) // 8 * 8
        inputs = processor(pixels, return_tensors="pt")
        with torch.no_grad():
            outputs = model(**inputs)
        frame = (height, width)
        if processor_name == "RTDetr" and "pad_size" in keys:
            # Its training labels are fractions of the padded canvas.
            mask = inputs["pixel_mask"][0].float()
            frame = (height / mask[:, 0].mean().item(), width / mask[0].mean().item())
        top_k = {"top_k": 12} if processor_name in ("ConditionalDetr", "DeformableDetr") else {}
        [result] = processor.post_process_object_detection(outputs, 0, [frame], **top_k)
        expected = torch_rows(result, (height, width))
        [found] = pipeline(encoded(pixels), score_threshold=0)
        assert_detections(found, expected, pixels=0.3, score=3e-3)
        answers.append([score for score, _, _ in expected])
    assert min(map(len, answers)) >= 3
    assert sorted(answers[0])[-3:] != pytest.approx(sorted(answers[1])[-3:], abs=3e-3)


@pytest.mark.parametrize("keys", [{"do_resize": False}, {"resample": 3}])
def test_a_processor_that_resizes_otherwise_gets_a_warning(tmp_path, keys, caplog):
    hf.RTDetrConfig().save_pretrained(tmp_path / "model")
    hf.RTDetrImageProcessor(**keys).save_pretrained(tmp_path / "model")
    describe_detector(DetectorModel(model="model", resize="stretch"), tmp_path)
    assert not caplog.text
    describe_detector(DetectorModel(model="model"), tmp_path)
    assert f"its image processor has {next(iter(keys))}: " in caplog.text
