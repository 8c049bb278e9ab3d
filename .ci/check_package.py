"""The wheel holds every source file, and it and a git URL give a working lstmr outside the checkout."""

import json
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("cli", "manifests", "model", "pipeline")


def run(*command: object, cwd: Path) -> str:
    return subprocess.run(
        list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def check_contents(wheel: Path) -> None:
    expected = {f"lstmr/{name}" for name in run("git", "ls-files", *FOLDERS, cwd=ROOT).split()}
    own = run("git", "ls-files", "src", cwd=ROOT).split()
    expected |= {name.removeprefix("src/") for name in own if not (ROOT / name).is_symlink()}
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    if packed != expected:
        sys.exit(f"The wheel lacks {sorted(expected - packed)} and has besides {sorted(packed - expected)}.")


def check_install(source: object, folder: Path) -> None:
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=ROOT)
    python, lstmr = folder / "bin/python", folder / "bin/lstmr"
    run(
        sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps", source, cwd=folder
    )
    # The dependencies take gigabytes, so they are borrowed from this environment.
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    if not run(python, "-c", "import lstmr.model as m; print(m.__file__)", cwd=folder).startswith(
        str(folder)
    ):
        sys.exit(f"{source} is not the lstmr that was imported.")
    (folder / "captions.csv").write_text("image,caption\na,A sign that says OPEN\nb,A sign that says SHUT\n")
    rows = [{"image_id": "a", "ocr_tokens": ["OPEN"]}, {"image_id": "b", "ocr_tokens": ["SHUT"]}]
    (folder / "ocr.json").write_text(json.dumps({"data": rows}))
    run(lstmr, "init", "work", "--captions", "train=captions.csv", "--ocr", "file:ocr.json", cwd=folder)
    run(lstmr, "prepare", "work", cwd=folder)
    run(lstmr, "train", "work", "--run", "first", "--preset", "paper-small", "--set", "epochs=1", cwd=folder)
    run(lstmr, "report", "work", "-o", "report.html", cwd=folder)


with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    run("git", "clone", "--quiet", ROOT, "clone", cwd=scratch)
    run(sys.executable, "-m", "build", "--outdir", scratch, "clone", cwd=scratch)  # By way of the sdist.
    check_contents(wheel := next(scratch.glob("*.whl")))
    check_install(wheel, scratch / "from-wheel")
    check_install(f"git+{ROOT.as_uri()}", scratch / "from-git")
print("The wheel and the git URL work.")
