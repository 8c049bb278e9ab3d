"""MMF's files are pickles, which can run code. These readers admit only plain data and numpy arrays."""

from pathlib import Path
from typing import Any

import numpy as np

MAX_FILE_MB = 4000


def read_imdb(path: Path) -> list[dict[str, Any]]:
    return list(np.load(path, allow_pickle=False))
