"""The real SmolVLM, with no training."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageDraw, ImageFont

import lstmr
from lstmr.manifests.errors import InputError
from lstmr.model.pretrained.batching import VISUAL
from lstmr.pipeline.engines.precision import default_precision
from lstmr.pipeline.engines.vlm import network
from lstmr.pipeline.engines.vlm.encoder import fastest_precision
from lstmr.pipeline.engines.vlm.files import CONFIG, DEFAULT_MODEL, WEIGHTS, ModelFiles
from lstmr.pipeline.stages.visual_tokens import VisualTokens


@pytest.fixture(scope="module")
def sign():
    picture = Image.new("RGB", (512, 512), "skyblue")
    draw = ImageDraw.Draw(picture)
    draw.rectangle((246, 300, 266, 512), "gray")
    draw.rectangle((30, 130, 482, 300), "darkgreen", "white", 6)
    draw.text((256, 215), "QUORVEX LANE", "white", ImageFont.load_default(54), "mm")
    return picture


def test_captions_name_the_text_with_its_box_and_quote_nothing_else(sign):
    scenery = Image.new("RGB", (400, 300), "skyblue")
    ImageDraw.Draw(scenery).ellipse((150, 100, 250, 200), "yellow")
    with_text, without = lstmr.Captioner.load("pretrained", device="cpu")([sign, scenery])
    boxes = {word.text: word.quad for word in with_text.words if word.source == "ocr"}
    assert boxes == {token.text: token.quad for token in with_text.tokens}
    assert set(boxes) == {"QUORVEX", "LANE"}
    assert {word.source for word in without.words} == {"vocabulary"} and '"' not in without.caption
    for each in (with_text, without):
        assert each.caption.count(".") == 1 and 2 <= len(each.words) <= 25
    assert with_text.confidence > without.confidence > 0
    assert with_text.plot().width >= sign.width


def test_the_prompt_and_the_visual_tokens_are_those_of_transformers(sign, files, tokenizer, tmp_path):
    processor = transformers.AutoProcessor.from_pretrained(DEFAULT_MODEL, do_image_splitting=False)
    content = [{"type": "image"}, {"type": "text", "text": "Caption this image."}]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    inputs = processor(text=text, images=[sign], return_tensors="pt")
    theirs = [
        VISUAL if piece == processor.image_token_id else piece for piece in inputs.input_ids[0].tolist()
    ]
    assert theirs == tokenizer.before_image + [VISUAL] * 64 + tokenizer.prompt([])

    model = network.load_model(files).model
    with torch.inference_mode():
        expected = model.connector.float()(model.vision_model.float()(inputs.pixel_values[0])[0])[0]
    stage = VisualTokens.from_options(
        {"model": DEFAULT_MODEL, "precision": fastest_precision("cpu")}, tmp_path
    )
    stage.load("cpu", 1)
    assert torch.cosine_similarity(torch.from_numpy(stage.model.encode([sign])[0]), expected).mean() > 0.97


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_encoder_for_a_gpu_agrees_with_transformers(tiny_model, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    files, tiles = ModelFiles(str(tiny_model)), np.random.default_rng(0).integers(256, size=(2, 64, 64, 3))
    model = network.load_model(files).model
    expected = model.connector(model.vision_model(torch.tensor(tiles).permute(0, 3, 1, 2) / 127.5 - 1)[0])
    found = torch.from_numpy(
        network.on_device(files, device, default_precision(device))(tiles.astype(np.uint8))
    )
    assert (found - expected).norm() / expected.norm() < (0.05 if device == "cuda" else 1e-4)


def test_a_repository_is_named_with_its_commit(files):
    repository, commit = files.name.split("@")
    assert (repository, len(commit)) == (DEFAULT_MODEL, 40)
    assert ModelFiles(files.name).folder == files.folder


def test_unusable_models_are_refused_by_name(tiny_model, tmp_path):
    def refusal(name):
        with pytest.raises(InputError) as caught:
            lstmr.Captioner.load(f"pretrained:{name}")
        return str(caught.value)

    assert "DetrForObjectDetection, which is not supported" in refusal("facebook/detr-resnet-50")
    assert "There is no folder" in refusal(tmp_path / "gone")
    assert "config.json is missing" in refusal(tmp_path)
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    config = json.loads((folder / CONFIG).read_text())
    config["text_config"]["num_hidden_layers"] += 1
    (folder / CONFIG).write_text(json.dumps(config))
    assert "not a whole model" in refusal(folder)
    (folder / WEIGHTS).rename(folder / "pytorch_model.bin")
    assert "no model.safetensors" in refusal(folder)
