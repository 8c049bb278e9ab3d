"""Open Images' CSV files, whose Rotation column says how to turn a picture upright."""

from lstmr.manifests.errors import InputError
from lstmr.pipeline.readers.columns import column_key
from lstmr.pipeline.readers.tables import read_table


def read_rotations(path: str) -> dict[str, int]:
    """Degrees counter-clockwise by image id, for the images that need turning."""
    rotations = {}
    names: dict[str, str] = {}
    rows = read_table(path, lambda keys: {"imageid", "rotation"} <= set(keys), "ImageID and Rotation")
    for line, row, *_ in rows:
        names = names or {column_key(name): name for name in row}
        degrees = row[names["rotation"]].strip().lower().replace(",", ".").removesuffix(".0")
        if degrees in ("90", "180", "270"):
            rotations[row[names["imageid"]].strip()] = int(degrees)
        elif degrees not in ("0", "", "nan"):  # Empty and nan mean unknown.
            raise InputError(f"{path}, line {line}: Rotation is {degrees:.20}, not 0, 90, 180, 270 or empty.")
    return rotations
