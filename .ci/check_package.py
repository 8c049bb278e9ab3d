"""What a new user gets: a whole package, which runs the demo on the newest releases with empty caches."""

import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("cli", "manifests", "model", "pipeline")
UV = (sys.executable, "-m", "uv", "--quiet")


def run(*command: object, cwd: Path, **variables: str) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def check_contents(source: str, files: Iterable[str]) -> None:
    expected = {f"lstmr/{name}" for name in run("git", "ls-files", *FOLDERS, cwd=ROOT).split()}
    own = run("git", "ls-files", "src", cwd=ROOT).split()
    expected |= {name.removeprefix("src/") for name in own if not (ROOT / name).is_symlink()}
    packed = {name for name in files if ".dist-info/" not in name}
    if packed != expected:
        sys.exit(f"{source} lacks {sorted(expected - packed)} and has besides {sorted(packed - expected)}.")


def check_git_url(folder: Path) -> None:
    run(*UV, "pip", "install", "--no-deps", "--target", folder, f"git+{ROOT.as_uri()}", cwd=folder.parent)
    files = (path for path in (folder / "lstmr").rglob("*") if path.is_file())
    check_contents("The git URL's package", (path.relative_to(folder).as_posix() for path in files))


def check_demo(wheel: Path, folder: Path) -> None:
    run(*UV, "venv", "--python", sys.executable, folder, cwd=folder.parent)
    run(*UV, "pip", "install", "--python", folder, "--upgrade", wheel, cwd=folder)
    print(*run(*UV, "pip", "freeze", "--python", folder, cwd=folder).splitlines(), flush=True)
    caches = {name: str(folder / name) for name in ("LSTMR_CACHE", "HF_HUB_CACHE")}
    print(run(folder / "bin/lstmr", "demo", "--pictures", 6, cwd=folder, **caches))
    picture = min(folder.glob("demo-work/signs/images/*.jpg"))
    print(run(folder / "bin/lstmr", "caption", "demo-work/runs/demo", picture, cwd=folder, **caches))


with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    run("git", "clone", "--quiet", ROOT, "clone", cwd=scratch)
    run(*UV, "build", "--out-dir", scratch / "dist", "clone", cwd=scratch)  # By way of the sdist.
    wheel = next(scratch.glob("dist/*.whl"))
    check_contents("The wheel", zipfile.ZipFile(wheel).namelist())
    check_git_url(scratch / "from-git")
    check_demo(wheel, scratch / "newest")
print("The wheel and the git URL are whole, and the demo runs on the newest releases.")
