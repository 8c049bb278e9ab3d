"""Which worker runs which stage, and in which precision. The GPUs are played by the tests."""

import json
import shutil

import pytest
from distributed import get_worker

import lstmr
from lstmr.pipeline.engines import detr_network
from lstmr.pipeline.engines.precision import Hardware
from lstmr.pipeline.engines.rapid import RapidOcr
from lstmr.pipeline.execution import isolation
from lstmr.pipeline.execution.extract import Extractor
from lstmr.pipeline.execution.inventory import Inventory
from lstmr.pipeline.features.word_vectors import train_local_model
from lstmr.pipeline.work import init, read_manifest
from tests.pipeline.conftest import inputs_of
from tests.pipeline.engines.models import sign
from tests.pipeline.execution.test_watch import cluster_of
from tests.support import run, run_json

OLD_CPU, NEW_CPU = Hardware("cpu"), Hardware("cpu", True, True)
T4, A100 = Hardware("cuda", False, True), Hardware("cuda", True, False)


def new_work(folder, options="{size: 128}"):
    (folder / "images").mkdir(parents=True)
    for word in ("Exit", "Open", "Stop", "Slow"):
        sign([word], size=(200, 200))[0].save(folder / "images" / f"{word}.png")
    init(folder, images={"train": [folder / "images"]}, ocr=["rapidocr:0.25x"])
    text = (folder / "manifest.yaml").read_text()
    assert "objects: detr" in text
    text = text.replace("objects: detr", f"objects: {{engine: detr, options: {options}}}")
    (folder / "manifest.yaml").write_text(text)
    return folder


def precisions(work, hardware):
    nodes = Inventory.of(work, read_manifest(work), "default", lambda: hardware).nodes
    ocr, objects = (nodes[name].settings for name in nodes if name.startswith(("ocr:", "objects")))
    return [[name for name in ("int8", "bfloat16") if each.get(name)] for each in (ocr, objects)]


def test_a_new_work_gets_the_quickest_precision_unless_the_manifest_names_one(tmp_path):
    work = new_work(tmp_path / "open")
    assert precisions(work, OLD_CPU) == [[], ["int8"]]
    assert precisions(work, NEW_CPU) == [["bfloat16"], ["int8", "bfloat16"]]
    assert precisions(work, T4) == [["bfloat16"], []]
    assert precisions(work, A100) == [[], ["bfloat16"]]
    assert precisions(new_work(tmp_path / "named", "{int8: false}"), A100) == [[], []]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A WORK prepared by a CPU worker and one that declares a GPU, and what each of them ran."""
    work, ran = new_work(tmp_path_factory.mktemp("mixed")), set()
    on_device, read = detr_network.on_device, RapidOcr.read

    def on_played_gpu(folder, device, precision):
        network = on_device(folder, "cpu", precision)
        return lambda batch: ran.add((get_worker().name, f"detr on {device}")) or network(batch)

    with pytest.MonkeyPatch.context() as patch, cluster_of(1, memory_limit=None) as cluster:
        cluster.new_spec["options"]["resources"] = {"GPU": 1}
        cluster.scale(2)
        cluster.wait_for_workers(2)
        for module in ("engines.devices", "execution.cluster"):
            patch.setattr(f"lstmr.pipeline.{module}.gpu_problem", lambda index: None)
        patch.setattr("torch.cuda.is_bf16_supported", lambda including_emulation: False)
        patch.setattr(detr_network, "on_device", on_played_gpu)
        patch.setattr(RapidOcr, "read", lambda *given: ran.add((get_worker().name, "ocr")) or read(*given))
        assert lstmr.prepare(work, scheduler=cluster.scheduler_address)["failed"] == []
    return work, ran


def test_the_detector_runs_on_the_gpus_worker_and_the_ocr_on_all(mixed):
    assert mixed[1] == {(0, "ocr"), (1, "ocr"), (1, "detr on cuda")}


def test_the_recipe_says_what_ran_and_other_machines_keep_to_it(mixed, tmp_path):
    work = shutil.copytree(mixed[0], tmp_path / "work")
    settings = json.loads(next(work.glob("store/objects-*/recipe.json")).read_text())["settings"]
    assert settings["int8"] is False and "bfloat16" not in settings
    assert not any(run_json("prepare", work, "--device", "cpu")["computed"].values())
    assert run_json("gc", work)["removed"] == []
    before = precisions(work, T4)
    shutil.rmtree(work / "variants")  # As after a kill, or for a new variant.
    assert precisions(work, OLD_CPU) == precisions(work, NEW_CPU) == before


def test_a_run_keeps_its_precision_and_reads_another_only_with_a_warning(mixed, tmp_path, said, monkeypatch):
    wanted, folder = {"objects": {}}, tmp_path / "run"
    inputs_of(mixed[0], wanted).save_recipe(folder)
    monkeypatch.setattr("lstmr.pipeline.engines.detr.Detr.load", lambda *_: None)
    monkeypatch.setattr("lstmr.pipeline.engines.detr.Detr.fetch", lambda *_: None)
    (stage,) = Extractor(folder, wanted, "cpu")._stages
    assert stage.settings["int8"] is False and said == []
    recipe = folder / "recipe.json"
    recipe.write_text(recipe.read_text().replace('"int8": false', '"int8": true'))
    inputs_of(mixed[0], wanted, folder)
    assert "another precision" in said[0] and '{"int8": true}' in said[0]


def test_a_fasttext_model_that_no_worker_has_room_for_is_loaded_by_the_caller(work, tmp_path, monkeypatch):
    train_local_model(["root beer is cold"], tmp_path / "trained")
    manifest, model = work / "manifest.yaml", next((tmp_path / "trained").iterdir())
    manifest.write_text(manifest.read_text().replace("fasttext: null", f"fasttext: {model}"))
    monkeypatch.setattr("lstmr.pipeline.execution.runner.IDLE_WORKER_BYTES", 10**12)
    for limit, here in (("1TB", True), ("2TB", False)):
        copy = shutil.copytree(work, tmp_path / limit)
        monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 10**13)  # Dask caps a limit at the machine's.
        with cluster_of(1, memory_limit=limit) as cluster:
            result = run("prepare", copy, "--scheduler", cluster.scheduler_address, "--json")
            assert (cluster.workers[0].state.executed_count == 0) == here
        assert json.loads(result.stdout)["computed"]["fasttext"] == 4
        assert ("this process loads it" in result.stderr) == here == (not isolation._loaded)
