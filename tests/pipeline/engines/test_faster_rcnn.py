import pickle
from functools import partial

import numpy as np
import pytest

from lstmr.manifests.errors import InputError
from lstmr.pipeline.engines.registry import object_engine
from lstmr.pipeline.prepared.variant import Variant
from tests.pipeline.engines.models import sign, spec
from tests.support import run, run_json

pytestmark = pytest.mark.detectron2


@pytest.mark.parametrize(("kind", "width"), [("C4", 256), ("FPN", 1024)])
def test_regions_are_those_of_detectron2s_own_forward_pass(kind, width, loaded, weights):
    from detectron2.config import get_cfg
    from detectron2.engine import DefaultPredictor

    picture = sign(["Fresh coffee"], 10)[0]
    picture.paste("red", (0, 0, 200, 120))  # Shows a wrong order of colours.
    ((regions, _),) = loaded(kind).detect([picture], [np.zeros((0, 4))])

    settings = get_cfg()
    settings.merge_from_file(str(weights / f"{kind}.yaml"))
    settings.MODEL.WEIGHTS, settings.MODEL.RPN.POST_NMS_TOPK_TEST = str(weights / f"{kind}.pth"), 150
    predictor, seen = DefaultPredictor(settings), {}
    predictor.model.proposal_generator.register_forward_hook(
        lambda _, given, made: seen.update(proposals=made[0][0])
    )
    predictor.model.roi_heads.box_predictor.register_forward_hook(
        lambda _, given, made: seen.update(features=given[0], chances=made[0].softmax(-1)[:, :-1])
    )
    predictor(np.asarray(picture)[:, :, ::-1])

    scale = np.divide(picture.size, seen["proposals"].image_size[::-1])
    proposals = seen["proposals"].proposal_boxes.tensor.numpy() * np.tile(scale, 2)
    same = np.abs(regions.boxes[:, None] - proposals).sum(axis=2).argmin(axis=1)
    assert len(set(same)) == 100
    assert regions.features.shape == (100, width)
    np.testing.assert_allclose(regions.boxes, proposals[same], atol=0.01)
    np.testing.assert_allclose(regions.features, seen["features"][same], atol=1e-4 * regions.features.max())
    np.testing.assert_allclose(regions.scores, seen["chances"][same].max(1).values, atol=1e-4)
    assert regions.scores[0] == pytest.approx(float(seen["chances"].max()), abs=1e-4)
    names = predictor.metadata.thing_classes
    assert regions.labels == [names[index] for index in seen["chances"][same].argmax(1)]


def test_untrained_weights_are_never_used(build, weights, tmp_path):
    build("C4"), build("FPN")
    with pytest.raises(InputError, match="would stay untrained"):
        object_engine(spec("detectron2:C4.yaml", weights="FPN.pth"), weights).fetch("cpu")
    (tmp_path / "fewer.yaml").write_text(
        f"_BASE_: {weights / 'C4.yaml'}\nMODEL: {{ROI_HEADS: {{NUM_CLASSES: 3}}}}"
    )
    with pytest.raises(InputError, match=r"4 weights, such as roi_heads\.box_predictor"):
        object_engine(spec("detectron2:fewer.yaml", weights=str(weights / "C4.pth")), tmp_path).fetch("cpu")
    backbone_only = "MODEL: {WEIGHTS: 'detectron2://ImageNetPretrained/MSRA/R-50.pkl'}"
    (tmp_path / "mine.yaml").write_text(f"_BASE_: {weights / 'C4.yaml'}\n{backbone_only}")
    with pytest.raises(InputError, match="names no file of trained weights"):
        object_engine(spec("detectron2:mine.yaml"), tmp_path).recipe()


def test_a_pth_file_runs_no_code_whatever_detectron2_asks_of_pytorch(build, weights, tmp_path, monkeypatch):
    import torch

    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    build("C4")
    torch.save(torch.load(weights / "C4.pth") | {"extra": Trap()}, tmp_path / "trap.pth")
    monkeypatch.setattr(torch, "load", partial(torch.load, weights_only=False))
    with pytest.raises(InputError, match="not a checkpoint that detectron2 can read"):
        object_engine(spec("detectron2:C4.yaml", weights=str(tmp_path / "trap.pth")), weights).fetch("cpu")
    assert not (tmp_path / "ran").exists()


def test_a_callers_autocast_changes_nothing(loaded):
    import torch

    inputs = [sign(["Exit"])[0]], [np.array([(10, 20, 150, 90)], np.float32)]
    with torch.autocast("cpu", torch.bfloat16):
        found = loaded("C4").detect(*inputs)
    np.testing.assert_equal(found[0][1], loaded("C4").detect(*inputs)[0][1])


def test_the_recipe_follows_inherited_settings(build, weights, tmp_path):
    plain = build("C4").recipe()
    for extra, same in [("OUTPUT_DIR: elsewhere", True), ("INPUT: {MIN_SIZE_TEST: 200}", False)]:
        (tmp_path / "mine.yaml").write_text(f"_BASE_: {weights / 'C4.yaml'}\n{extra}")
        mine = spec("detectron2:mine.yaml", weights=str(weights / "C4.pth"), proposals=150)
        assert (object_engine(mine, tmp_path).recipe() == plain) == same


def test_a_zoo_name_is_downloaded_once_and_runs(tmp_path, monkeypatch):
    from detectron2.model_zoo import model_zoo
    from detectron2.modeling import build_model

    name = "COCO-Detection/faster_rcnn_R_50_FPN_1x"
    monkeypatch.setenv("LSTMR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(model_zoo._ModelZooUrls, "S3_PREFIX", f"{tmp_path.as_uri()}/")
    with pytest.raises(InputError, match=r"could not be downloaded(.|\n)*save it as"):
        object_engine(spec(f"detectron2:{name}"), tmp_path).recipe()

    settings = model_zoo.get_config(f"{name}.yaml")
    settings.MODEL.DEVICE = "cpu"
    published = tmp_path / name / model_zoo._ModelZooUrls.CONFIG_PATH_TO_URL_SUFFIX[name]
    published.parent.mkdir(parents=True)
    arrays = {key: value.numpy() for key, value in build_model(settings).state_dict().items()}
    published.write_bytes(pickle.dumps({"model": arrays, "__author__": "this test"}))
    recipe = object_engine(spec(f"detectron2:{name}"), tmp_path).recipe()
    published.unlink()
    again = object_engine(spec(f"detectron2:{name}.yaml"), tmp_path)
    assert again.recipe() == recipe
    again.load("cpu", 1)
    key = "roi_heads.box_head.fc2.weight"
    assert (again._network.model.state_dict()[key].numpy() == arrays[key]).all()


def test_a_misspelt_zoo_name_gets_the_list(tmp_path):
    with pytest.raises(InputError, match=r"Choose from: .*COCO-Detection/faster_rcnn_R_50_FPN_3x"):
        object_engine(spec("detectron2:faster_rcnn_R_50_FPN_3x"), tmp_path).recipe()


def test_prepare_with_detectron2_and_paddleocr(build, weights, tmp_path):
    build("FPN"), build("paddleocr")
    images, work = tmp_path / "images", tmp_path / "work"
    images.mkdir()
    sign(["Fresh coffee"], 15)[0].save(images / "sign.jpg")
    sign([])[0].save(images / "blank.png")
    engines = ["--ocr", f"paddleocr:{weights / 'paddle'}", "--objects", f"detectron2:{weights / 'FPN.yaml'}"]
    run("init", work, "--images", f"train={images}", *engines)
    report = run_json("prepare", work, "--workers", 1)
    assert (report["failed"], report["computed"]["objects"]) == ([], 2)

    variant = Variant(work)
    features, blank = (variant.features(variant.item(name)) for name in ("sign", "blank"))
    assert (features.texts, blank.texts) == (["Fresh", "coffee"], [])
    assert features.objects.features.shape == blank.objects.features.shape == (100, 1024)
    assert features.appearance.shape == (2, 1024) and features.appearance.any()
    assert not any(run_json("prepare", work)["computed"].values())


def test_a_visual_genome_configuration_loads_with_its_own_layers(build, weights, tmp_path):
    import torch

    build("C4")
    stored = torch.load(weights / "C4.pth")["model"]
    for name, weight in list(stored.items()):
        if "rpn_head.conv" in name:
            stored[name] = weight[:16]
        elif "rpn_head" in name and weight.ndim > 1:
            stored[name] = weight[:, :16]
    stored["roi_heads.box_predictor.attr_score.weight"] = torch.zeros(401, 8)
    torch.save({"model": stored}, tmp_path / "vg.pth")
    (tmp_path / "vg.yaml").write_text(
        f"_BASE_: {weights / 'C4.yaml'}\n"
        "MODEL: {WEIGHTS: vg.pth, CAFFE_MAXPOOL: true, PROPOSAL_GENERATOR: {HID_CHANNELS: 16},\n"
        "  ROI_BOX_HEAD: {RES5HALVE: false, POOLER_TYPE: ROIPool, ATTR: true, NUM_ATTRS: 400}}"
    )
    engine = object_engine(spec("detectron2:vg.yaml", proposals=100), tmp_path)
    engine.load("cpu", 1)
    ((regions, _),) = engine.detect([sign(["Fresh coffee"], 10)[0]], [np.zeros((0, 4))])
    assert regions.features.shape == (100, 256)
    model = engine._network.model
    assert model.backbone.stem(torch.zeros(1, 3, 34, 34)).shape[2:] == (8, 8)  # With padding, 9.
    assert model.roi_heads.res5(torch.zeros(1, 128, 14, 14)).shape[2:] == (14, 14)
