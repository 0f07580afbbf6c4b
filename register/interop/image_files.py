"""Write NIfTI and NRRD images."""

import gzip
import os
from pathlib import Path
from typing import Any

import numpy as np

from register.atomic import replacing
from register.deformation.transform import conversion
from register.errors import FileError
from register.io.images import Image
from register.paths import extension_of

EXTENSIONS = ".nii", ".nii.gz", ".nrrd", ".seg.nrrd"
VECTORS = {"kinds": ["vector"]}  # the header of an image whose last axis holds vectors in LPS


def write_image(image: Image, path: str | os.PathLike[str]) -> None:
    """Write whole or not at all, with what the image's own header says of its values."""
    check_extension(path)
    extension = extension_of(path)
    with replacing(path) as temporary:
        if extension.endswith("nrrd"):
            _write_nrrd(image, temporary)
        else:
            with (
                temporary.open("wb") as file,
                gzip.GzipFile("", "wb", 1, file, 0) if extension.endswith("gz") else file as stream,
            ):
                _nifti(image).to_stream(stream)


def check_extension(path: str | os.PathLike[str]) -> None:
    if extension_of(path) not in EXTENSIONS:
        raise FileError(f"{path}: an image must be written as one of {', '.join(EXTENSIONS)}")


def is_sheared(affine: np.ndarray) -> bool:
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return not np.allclose(axes.T @ axes, np.eye(3), atol=1e-4)


def _nifti(image: Image) -> Any:
    import nibabel

    voxels, given = image.voxels, image.header
    if given is VECTORS:  # the fourth axis is time, and vectors go in the fifth
        voxels = voxels[:, :, :, None]
    kind = nibabel.Nifti1Image if max(voxels.shape) < 2**15 else nibabel.Nifti2Image
    nifti = kind(voxels, image.affine, dtype=voxels.dtype)
    header = nifti.header
    header.set_xyzt_units("mm")
    if given is VECTORS:
        # As ANTs writes it. Some ITK releases take a "displacement vector" to be in RAS.
        header.set_intent("vector")
    elif isinstance(given, nibabel.Nifti1Header):
        for name in "intent_code", "intent_name", "descrip", "xyzt_units", "toffset":
            header[name] = given[name]
        header["pixdim"][4:] = given["pixdim"][4:]
    nifti.set_sform(image.affine, "scanner")
    nifti.set_qform(image.affine, "unknown" if is_sheared(image.affine) else "scanner")
    return nifti


def _write_nrrd(image: Image, path: Path) -> None:
    """Axes of channels, layers or times go first, where ITK and Slicer expect them."""
    import nrrd

    extra = image.voxels.ndim - 3
    lps = (conversion("RAS", "LPS").numpy() @ image.affine)[:3]
    given = image.header if isinstance(image.header, dict) else {}
    whole = " ".join(f"0 {count - 1}" for count in image.voxels.shape[:3])
    header = {  # Slicer's names and colours of segments
        key: whole if key.endswith("_Extent") else value
        for key, value in given.items()
        if key.startswith("Segment") and not key.startswith("Segmentation_")
    }
    kinds = [kind for kind in given.get("kinds", []) if kind not in ("domain", "space")]
    header |= {
        "space": "left-posterior-superior",
        "space directions": np.vstack([np.full((extra, 3), np.nan), lps[:, :3].T]),
        "space origin": lps[:, 3],
        "kinds": [*(kinds + ["list"] * extra)[:extra], *["domain"] * 3],
    }
    voxels = np.moveaxis(image.voxels, range(3), range(extra, extra + 3))
    with path.open("wb") as file:
        nrrd.write(file, voxels, header, compression_level=1)
