import shutil

import pytest
import torch
import transformers

from lstmr.model.pretrained.tokenizer import Tokenizer
from lstmr.pipeline.engines.vlm.files import (
    DEFAULT_MODEL,
    PREPROCESSOR,
    TOKENIZER,
    TOKENIZER_CONFIG,
    ModelFiles,
)


@pytest.fixture(scope="session")
def files():
    return ModelFiles(DEFAULT_MODEL)


@pytest.fixture(scope="session")
def tokenizer(files):
    return Tokenizer(files)


@pytest.fixture(scope="session")
def tiny_model(files, tmp_path_factory):
    """A folder with SmolVLM's architecture and tokenizer, a few random weights, and 4 visual tokens."""
    folder = tmp_path_factory.mktemp("tiny-model")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "initializer_range": 0.2}
    config = transformers.Idefics3Config(
        vision_config=sizes | {"num_hidden_layers": 1, "image_size": 64, "patch_size": 16},
        text_config=sizes | {"model_type": "llama", "num_hidden_layers": 2, "vocab_size": 49280},
        scale_factor=2,
        pad_token_id=2,
        image_token_id=49190,
        initializer_range=0.2,
        tie_word_embeddings=False,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.Idefics3ForConditionalGeneration(config).save_pretrained(folder)
    for name in (PREPROCESSOR, TOKENIZER, TOKENIZER_CONFIG):
        shutil.copy(files.folder / name, folder)
    return folder
