"""Tiny random models of three architectures, as `save_pretrained` writes them. They use SmolVLM's words."""

import pytest
import torch
import transformers

from lstmr.model.pretrained.chat import Chat
from lstmr.pipeline.engines.vlm.files import DEFAULT_MODEL, ModelFiles

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "initializer_range": 0.2}
TEXT = SIZES | {"num_hidden_layers": 2, "num_key_value_heads": 2, "vocab_size": 49300}
VISION = SIZES | {"num_hidden_layers": 1, "image_size": 64, "patch_size": 16}
TEMPLATE = (
    "{% for each in messages %}{{ each.role }}: {% for part in each.content %}"
    "{{ part.text if part.type == 'text' else 'PICTURE' }}{% endfor %}<end_of_utterance>\n{% endfor %}"
    "{{ 'assistant:' if add_generation_prompt }}"
)


def idefics3(folder):
    config = transformers.Idefics3Config(
        vision_config=VISION,
        text_config=TEXT | {"model_type": "llama"},
        scale_factor=2,
        pad_token_id=2,
        image_token_id=49190,
        initializer_range=0.2,
        tie_word_embeddings=False,
    )
    return config, transformers.AutoProcessor.from_pretrained(
        folder, image_seq_len=4, max_image_size={"longest_edge": 64}
    )


def llava(folder):
    config = transformers.LlavaConfig(
        vision_config=VISION | {"model_type": "clip_vision_model"},
        text_config=TEXT | {"model_type": "llama"},
        image_token_id=49190,
        vision_feature_layer=-1,
    )
    return config, transformers.LlavaProcessor(
        transformers.CLIPImageProcessor(size={"shortest_edge": 64}, crop_size=64),
        transformers.AutoTokenizer.from_pretrained(folder),
        patch_size=16,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE.replace("PICTURE", "<image>"),
    )


def qwen2_vl(folder):
    config = transformers.Qwen2VLConfig(
        vision_config={"depth": 1, "embed_dim": 32, "hidden_size": 32, "num_heads": 2},
        text_config=TEXT | {"rope_parameters": {"rope_type": "default", "mrope_section": [2, 3, 3]}},
        image_token_id=49190,
        vision_start_token_id=49189,
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        folder, extra_special_tokens={"image_token": "<image>"}
    )
    return config, transformers.Qwen2VLProcessor(
        transformers.Qwen2VLImageProcessor(),
        tokenizer,
        transformers.Qwen2VLVideoProcessor(),
        chat_template=TEMPLATE.replace("PICTURE", "<fake_token_around_image><image>"),
    )


def save_tiny(architecture, files, folder, **options):
    config, processor = architecture(files.folder)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = transformers.AutoModelForImageTextToText.from_config(config)
    # Tuning leaves this layer alone. With rows of equal length, any piece can become the likeliest.
    head = model.get_output_embeddings().weight
    head.data = 2 * torch.nn.functional.normalize(head.data, dim=1)
    model.save_pretrained(folder, **options)
    processor.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def files():
    return ModelFiles(DEFAULT_MODEL)


@pytest.fixture(scope="session")
def chat(files):
    return Chat(files)


@pytest.fixture(scope="session")
def tiny_model(files, tmp_path_factory):
    return save_tiny(idefics3, files, tmp_path_factory.mktemp("tiny-model"))
