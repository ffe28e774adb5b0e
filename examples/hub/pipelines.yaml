# Models from the Hugging Face hub. A folder written by save_pretrained works the same way.
version: 1
pipelines:
  objects:
    task: detection
    model: facebook/detr-resnet-50
    revision: main                   # pin a commit here for production
    score_threshold: 0.7
    class_thresholds: {person: 0.5}
  relevance:
    task: text-classification        # send TEXT and TEXT_PAIR; one logit, so a sigmoid
    model: cross-encoder/ms-marco-MiniLM-L6-v2
