"""Tiny repositories that say they are for each task, and adapters for the tiny model."""

import json

from tests.lab import models

BERT = {
    "model_type": "bert",
    "hidden_size": 384,
    "intermediate_size": 1536,
    "num_hidden_layers": 6,
    "num_attention_heads": 12,
    "max_position_embeddings": 1024,
    "vocab_size": 256,
}
DESCRIPTIONS = {
    "completion": {"tokenizer_config.json": {}},
    "embed": {
        "config.json": BERT | {"architectures": ["BertModel"]},
        "modules.json": [{"type": "sentence_transformers.models.Pooling"}],
        "1_Pooling/config.json": {"pooling_mode_cls_token": True},
    },
    "rerank": {"config.json": BERT | {"architectures": ["BertForSequenceClassification"], "num_labels": 1}},
    "classify": {"config.json": BERT | {"architectures": ["BertForSequenceClassification"]}},
}


def encoded(documents):
    return {path: json.dumps(document).encode() for path, document in documents.items()}


def add_model(hub, task, others=None):
    """The `model` section of a new repository on the stand-in hub."""
    commit = hub.add(f"lab/{task}", models.tiny_model() | encoded(DESCRIPTIONS[task] | (others or {})))
    return {"repo": f"lab/{task}", "revision": commit, "endpoint": hub.url}


def adapter_files(says="Paris", **config):
    usual = {"peft_type": "LORA", "r": 8, "bias": "none", "base_model_name_or_path": models.TINY}
    return {
        "adapter_model.safetensors": models.safetensors("lora_A.weight", 4096, says),
        "says.txt": says.encode(),
        **encoded({"adapter_config.json": usual | config}),
    }
