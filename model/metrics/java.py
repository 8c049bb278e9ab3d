"""The Java programs that pycocoevalcap ships: Stanford's tokeniser, METEOR and SPICE.

They are started here because its own wrappers write into the install folder, move captions onto the wrong
image after an unusual line break, and hang when Java fails.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pycocoevalcap.tokenizer import ptbtokenizer

from lstmr.manifests.errors import InputError, LstmrError
from lstmr.pipeline.engines.support import cache_folder, download_url
from lstmr.pipeline.files import replacing

HINT = "Install it with `apt install default-jre-headless` or `conda install -c conda-forge openjdk`."
CORENLP_URL = "https://nlp.stanford.edu/software/stanford-corenlp-full-2015-12-09.zip"

_CORENLP_JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")
_PACKAGE = Path(ptbtokenizer.__file__).parents[1]
_JAVA = ("java", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US")

Pairs = Sequence[tuple[str, Sequence[str]]]  # Each tokenised prediction with its references.


def is_available() -> bool:
    # macOS has a `java` that only says that there is none.
    found = shutil.which("java") is not None
    return found and subprocess.run(["java", "-version"], capture_output=True).returncode == 0


def tokenise(texts: Sequence[str]) -> list[str]:
    """Each text in lower case, with spaces between its tokens and without punctuation."""
    jar = _PACKAGE / "tokenizer" / ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR
    arguments = ["-cp", str(jar), "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    # The tokeniser reads "<a" to a later ">" as one tag, even across lines; "<>" ends the attempt.
    source = "".join(" ".join(text.split()) + ("\n<>\n" if "<" in text else "\n") for text in texts)
    lines = _run("Stanford's tokeniser", arguments, source).split("\n")[:-1]
    if len(lines) != source.count("\n"):
        raise LstmrError("Stanford's tokeniser lost count of the captions. Score them with --no-java.")
    tokenised, remaining = [], iter(lines)
    for text in texts:
        words = next(remaining).rstrip().split(" ")
        tokenised.append(" ".join(word for word in words if word not in ptbtokenizer.PUNCTUATIONS))
        if "<" in text:
            next(remaining)
    return tokenised


def meteor(pairs: Pairs) -> float:
    jar = _PACKAGE / "meteor" / "meteor-1.5.jar"
    command = [*_JAVA, "-Xmx2G", "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"]
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)

        def ask(*fields: str, answers: int = 1) -> str:
            assert process.stdin and process.stdout
            process.stdin.write(" ||| ".join(field.replace("|||", "") for field in fields).encode() + b"\n")
            process.stdin.flush()
            return [process.stdout.readline() for _ in range(answers)][-1].decode().strip()

        try:
            statistics = [ask("SCORE", *references, prediction) for prediction, references in pairs]
            return float(ask("EVAL", *statistics, answers=len(pairs) + 1))  # The images, then the whole.
        except (BrokenPipeError, ValueError):
            errors.seek(0)
            raise _failure("METEOR", errors.read()) from None
        finally:
            process.kill()
            with suppress(BrokenPipeError):
                process.communicate()


def spice(pairs: Pairs) -> float:
    """SPICE, to the three decimals that it prints. Its finer JSON output needs a Java older than 15."""
    if not is_available():
        raise InputError(f"It needs Java. {HINT}")
    class_path = os.pathsep.join(map(str, [_PACKAGE / "spice" / "spice-1.0.jar", *_corenlp()]))
    rows = [{"image_id": at, "test": test, "refs": list(refs)} for at, (test, refs) in enumerate(pairs)]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "captions.json")
        source.write_text(json.dumps(rows), encoding="utf-8")
        output = _run("SPICE", ["-Xmx8G", "-cp", class_path, "edu.anu.spice.SpiceScorer", str(source)])
    if not (found := re.search(r"f-score:\s*(\d\.\d+)", output)):
        raise _failure("SPICE", output.encode())
    return float(found[1])


def _corenlp() -> list[Path]:
    """CoreNLP's jars: where pycocoevalcap has put them, or else in the user's cache."""
    cache = cache_folder() / "corenlp"
    for folder in (_PACKAGE / "spice" / "lib", cache):
        if all((folder / name).is_file() for name in _CORENLP_JARS):
            return [folder / name for name in _CORENLP_JARS]
    instead = f"put its {' and '.join(_CORENLP_JARS)} into {cache}"
    path = download_url(CORENLP_URL, cache / Path(CORENLP_URL).name, instead)
    try:
        with zipfile.ZipFile(path) as archive:
            for name in _CORENLP_JARS:
                with replacing(cache / name) as temporary:
                    temporary.write_bytes(archive.read(f"{path.stem}/{name}"))
    except (OSError, zipfile.BadZipFile, KeyError) as error:
        raise LstmrError(
            f"{CORENLP_URL} cannot be unpacked: {error}\nGet it another way, and {instead}."
        ) from None
    finally:
        path.unlink()
    return [cache / name for name in _CORENLP_JARS]


def _run(name: str, arguments: Sequence[str], source: str = "") -> str:
    if shutil.which("java") is None:
        raise InputError(f"{name} needs Java. {HINT}")
    done = subprocess.run([*_JAVA, *arguments], input=source.encode(errors="ignore"), capture_output=True)
    if done.returncode:
        raise _failure(name, done.stderr or done.stdout)
    return done.stdout.decode(errors="replace")


def _failure(name: str, output: bytes) -> LstmrError:
    lines = [line for line in output.decode(errors="replace").splitlines() if line[:1].strip()]  # No stack.
    return LstmrError(f"{name} failed in Java: {' '.join(lines[-2:]) or 'it gave no reason'}")
