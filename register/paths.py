"""What the name of a shape file says: its format, its stem and, for a label map, which labels."""

import os
import re
from pathlib import Path

IMAGE_EXTENSIONS = (".nii", ".nii.gz", ".nrrd", ".seg.nrrd", ".mgz")
SHAPE_EXTENSIONS = (
    *(".vtk", ".vtp", ".vtu", ".ply", ".obj", ".stl", ".off", ".glb"),
    *(".gii", ".gii.gz", ".surf", ".trk", ".tck", ".fcsv", ".mrk.json"),
    *(".csv", ".tsv", ".txt", ".xyz", ".npy"),
    *IMAGE_EXTENSIONS,
)

_LABEL_CHOICE = re.compile(rf"(?i)(.*(?:{'|'.join(map(re.escape, IMAGE_EXTENSIONS))})):([^/\\]*)")


def file_of(path: str | os.PathLike[str]) -> Path:
    """Return the file itself: `seg.nii.gz` for `seg.nii.gz:3,5`."""
    match = _LABEL_CHOICE.fullmatch(os.fspath(path))
    return Path(match[1] if match else path)


def labels_of(path: str | os.PathLike[str]) -> list[str] | None:
    """Return the labels chosen after the name of an image, if any are."""
    match = _LABEL_CHOICE.fullmatch(os.fspath(path))
    return [label.strip() for label in match[2].split(",")] if match else None


def extension_of(path: str | os.PathLike[str]) -> str:
    """Return the longest known extension, in lower case, or "" as for FreeSurfer's `lh.white`."""
    return max(filter(file_of(path).name.lower().endswith, SHAPE_EXTENSIONS), key=len, default="")


def stem_of(path: str | os.PathLike[str]) -> str:
    """Return the file's name without a known extension, single or double."""
    name = file_of(path).name
    return name[: len(name) - len(extension_of(path))] or name
