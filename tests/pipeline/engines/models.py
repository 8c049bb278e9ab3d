"""Pictures with known words, and stand-ins for weights that a test cannot download."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from ruamel.yaml import YAML

from lstmr.manifests.schema import EngineSpec
from lstmr.pipeline.engines.rapid import model_path


def spec(text, **options):
    return EngineSpec.model_validate(text).model_copy(update={"options": options})


def sign(lines, angle=0, size=(560, 400)):
    """A picture turned counter-clockwise by `angle`, and each word with its quad."""
    picture = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(44)
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    centre = np.array(size) / 2
    words = []
    for row, line in enumerate(lines):
        x, y = centre[0] - font.getlength(line) / 2, centre[1] + 75 * (row - len(lines) / 2)
        for word in line.split():
            draw.text((x, y), word, "black", font)
            left, top, right, bottom = draw.textbbox((x, y), word, font)
            corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) - centre
            words.append((word, corners @ [[cos, -sin], [sin, cos]] + centre))
            x += font.getlength(word + " ")
    return picture.rotate(angle, Image.Resampling.BICUBIC, fillcolor="white"), words


def paddle_folder(folder):
    """PaddleOCR's model folders, made from the two networks that come with rapidocr."""
    import onnxruntime

    session = onnxruntime.InferenceSession(model_path("recogniser"))
    alphabet = session.get_modelmeta().custom_metadata_map["character"].splitlines()
    decode = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}
    normalise = {"NormalizeImage": {"mean": [0.5] * 3, "std": [0.5] * 3, "order": "hwc"}}
    parts = {
        "detector": (
            [decode, {"DetResizeForTest": None}, normalise, {"ToCHWImage": None}],
            {"name": "DBPostProcess"},
        ),
        "recogniser": (
            [decode, {"RecResizeImg": {"image_shape": [3, 48, 320]}}],
            {"name": "CTCLabelDecode", "character_dict": alphabet},
        ),
    }
    for role, (before, after) in parts.items():
        model = folder / role[:3]
        model.mkdir(parents=True)
        (model / "inference.onnx").symlink_to(model_path(role))
        settings = {
            "Global": {"model_name": f"PP-OCRv6_small_{role[:3]}"},
            "PreProcess": {"transform_ops": before},
            "PostProcess": after,
        }
        writer = YAML(typ="safe")
        writer.version = (1, 1)  # PaddleOCR's, in which a bare "y" is not a letter.
        writer.dump(settings, model / "inference.yml")
    return folder


def rcnn_config(folder, kind):
    """A narrow Faster R-CNN ("C4" or "FPN") with random weights, as a config that names its checkpoint."""
    import torch
    from detectron2 import model_zoo
    from detectron2.modeling import build_model

    settings = model_zoo.get_config(f"COCO-Detection/faster_rcnn_R_50_{kind}_1x.yaml")
    settings.MODEL.DEVICE, settings.MODEL.WEIGHTS = "cpu", f"{kind}.pth"
    settings.MODEL.PIXEL_STD = [57.0] * 3
    settings.MODEL.RESNETS.WIDTH_PER_GROUP, settings.MODEL.RESNETS.RES2_OUT_CHANNELS = 8, 32
    settings.MODEL.FPN.OUT_CHANNELS = 32
    settings.INPUT.MIN_SIZE_TEST, settings.INPUT.MAX_SIZE_TEST = 224, 384
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    torch.save({"model": build_model(settings).state_dict()}, folder / f"{kind}.pth")
    (folder / f"{kind}.yaml").write_text(settings.dump())
    return folder / f"{kind}.yaml"
