"""Regions and appearance from a detectron2 model with a C4 or an FPN head."""

import logging
import os
import warnings
from collections import OrderedDict
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL.Image import Image, Resampling
from torch import Tensor

from lstmr.manifests.errors import InputError, LstmrError, counted
from lstmr.pipeline.engines.precision import to_numpy
from lstmr.pipeline.records import Regions

with warnings.catch_warnings(action="ignore"):  # It uses pkg_resources, which announces its own end.
    from detectron2 import model_zoo
    from detectron2.checkpoint import DetectionCheckpointer
    from detectron2.config import get_cfg
    from detectron2.data import MetadataCatalog
    from detectron2.layers import batched_nms
    from detectron2.modeling import build_model
    from detectron2.structures import Boxes

REGIONS = 100
SHORTEST_SIDE = 128  # A thinner picture has too few anchors for 100 proposals.
C4, FPN = "Res5ROIHeads", "StandardROIHeads"


def zoo_url(name: Path) -> str:
    try:
        return model_zoo.get_checkpoint_url(str(name))
    except RuntimeError:
        raise InputError(
            f"detectron2's model zoo has no weights for {name}. Set objects.options.weights."
        ) from None


class Network:
    def __init__(self, config: Path, weights: Path, proposals: int, device: str) -> None:
        self.settings = settings = _default_settings()
        try:
            settings.merge_from_file(str(config), allow_unsafe=False)
            settings.merge_from_list(["MODEL.DEVICE", device, "MODEL.RPN.POST_NMS_TOPK_TEST", proposals])
            settings.merge_from_list(["MODEL.MASK_ON", False, "MODEL.KEYPOINT_ON", False])
            if (hidden := settings.MODEL.PROPOSAL_GENERATOR.HID_CHANNELS) > 0:
                settings.MODEL.RPN.CONV_DIMS = [hidden]
            self.model = build_model(settings).eval()
        except (KeyError, ValueError, AssertionError) as error:
            raise InputError(f"detectron2 cannot build a model from {config}: {error}") from None
        parts = settings.MODEL.META_ARCHITECTURE, settings.MODEL.PROPOSAL_GENERATOR.NAME
        if parts != ("GeneralizedRCNN", "RPN") or settings.MODEL.ROI_HEADS.NAME not in (C4, FPN):
            raise InputError(f"{config} is not a Faster R-CNN with an RPN and {C4} or {FPN}.")
        _as_in_caffe(self.model, settings)
        _load_weights(self.model, weights, config)
        count = settings.MODEL.ROI_HEADS.NUM_CLASSES
        names = [MetadataCatalog.get(name).get("thing_classes", []) for name in settings.DATASETS.TRAIN]
        numbered = [f"class {index}" for index in range(count)]
        self.labels = next((known for known in names if len(known) == count), numbered)

    @torch.inference_mode()
    def describe(self, image: Image, ocr_boxes: np.ndarray) -> tuple[Regions, np.ndarray]:
        pixels = self._pixels(image)
        batch = self.model.preprocess_image([{"image": pixels}])
        maps = self.model.backbone(batch.tensor)
        proposals = self._propose(batch, maps)
        features = self._pool(maps, proposals)
        scores, classes = self.model.roi_heads.box_predictor(features)[0].softmax(-1)[:, :-1].max(-1)

        # Detections would be too few. So rank the proposals, with those that repeat a better one last.
        rank = scores.clone()
        rank[batched_nms(proposals, scores, classes, self.settings.MODEL.ROI_HEADS.NMS_THRESH_TEST)] += 1
        best = rank.argsort(descending=True, stable=True)[:REGIONS]
        best = best[scores[best].argsort(descending=True, stable=True)]

        scale = np.array([pixels.shape[2] / image.width, pixels.shape[1] / image.height] * 2, np.float32)
        appearance = self._pool(maps, proposals.new_tensor(ocr_boxes * scale))
        boxes = (to_numpy(proposals[best]) / scale).clip(0, image.size * 2).astype(np.float32)
        labels = [self.labels[index] for index in classes[best].tolist()]
        regions = Regions(to_numpy(features[best]), labels, to_numpy(scores[best]), boxes)
        return regions, to_numpy(appearance)

    def _pixels(self, image: Image) -> Tensor:
        """As detectron2's DefaultPredictor scales and orders them."""
        wanted = self.settings.INPUT
        shorter = wanted.MIN_SIZE_TEST or min(image.size)
        scale = min(shorter / min(image.size), wanted.MAX_SIZE_TEST / max(image.size))
        width, height = (max(int(side * scale + 0.5), SHORTEST_SIDE) for side in image.size)
        pixels = torch.from_numpy(np.array(image.resize((width, height), Resampling.BILINEAR), np.float32))
        return pixels.permute(2, 0, 1).flip(0) if wanted.FORMAT == "BGR" else pixels.permute(2, 0, 1)

    def _propose(self, batch: Any, maps: dict[str, Tensor]) -> Tensor:
        generator = self.model.proposal_generator
        # Where suppression leaves too few, do without it.
        for generator.nms_thresh in (self.settings.MODEL.RPN.NMS_THRESH, 1.0):
            (proposals,), _ = generator(batch, maps)
            if len(proposals) >= REGIONS:
                return proposals.proposal_boxes.tensor
        raise LstmrError(f"detectron2 proposed only {len(proposals)} regions. Are its weights trained?")

    def _pool(self, maps: dict[str, Tensor], boxes: Tensor) -> Tensor:
        """What the classifier sees of each box. In parts, since C4's head takes 2 MB per box."""
        heads = self.model.roi_heads
        levels = [maps[name] for name in self.settings.MODEL.ROI_HEADS.IN_FEATURES]
        parts = [[Boxes(part)] for part in boxes.split(REGIONS)]
        if self.settings.MODEL.ROI_HEADS.NAME == C4:
            pooled = torch.cat([heads.res5(heads.pooler(levels, part)).mean(dim=(2, 3)) for part in parts])
        else:
            pooled = torch.cat([heads.box_head(heads.box_pooler(levels, part)) for part in parts])
        if not (pooled.abs() <= torch.finfo(torch.float16).max).all():
            raise LstmrError("detectron2's features overflow float16. Do PIXEL_STD and the weights match?")
        return pooled


def _default_settings() -> Any:
    """With the keys of the Visual Genome configurations (py-bottom-up-attention). Attributes are not used."""
    settings = get_cfg()
    settings.MODEL.CAFFE_MAXPOOL, settings.MODEL.PROPOSAL_GENERATOR.HID_CHANNELS = False, -1
    settings.MODEL.ROI_BOX_HEAD.update(RES5HALVE=True, ATTR=False, NUM_ATTRS=-1)
    return settings


def _as_in_caffe(model: Any, settings: Any) -> None:
    """Those weights were trained in Caffe, with other pooling and with a dilated last block."""
    if settings.MODEL.CAFFE_MAXPOOL:
        stem = model.backbone.stem
        pool = torch.nn.MaxPool2d(3, stride=2, ceil_mode=True)
        model.backbone.stem = torch.nn.Sequential(
            OrderedDict(conv1=stem.conv1, relu=torch.nn.ReLU(), pool=pool)
        )
    if not settings.MODEL.ROI_BOX_HEAD.RES5HALVE:
        blocks = model.roi_heads.res5
        blocks[0].conv1.stride = blocks[0].shortcut.stride = (1, 1)
        for block in blocks:
            block.conv2.padding = block.conv2.dilation = (2, 2)


def _load_weights(model: torch.nn.Module, weights: Path, config: Path) -> None:
    """detectron2 only warns of weights that are absent or of another shape, and leaves them random."""
    logging.getLogger("fvcore.common.checkpoint").setLevel(logging.ERROR)
    unset: list[str] = []  # A weight of another shape is dropped, and so is missing too.
    try:
        with (
            model.register_load_state_dict_post_hook(lambda _, keys: unset.extend(keys.missing_keys)),
            # PyTorch's switch for calls in other packages: whatever they pass, a .pth file runs no code.
            patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1", TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="0"),
        ):
            DetectionCheckpointer(model).load(str(weights), checkpointables=[])
    except Exception as error:
        raise InputError(f"{weights} is not a checkpoint that detectron2 can read: {error}") from None
    if unset:
        raise InputError(
            f"{weights} does not fit {config}: {counted(len(unset), 'weight')}, such as {unset[0]}, "
            "would stay untrained. Name the checkpoint that was trained with this config."
        )
