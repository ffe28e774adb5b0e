"""What several test files share."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DETR = "facebook/detr-resnet-50"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
