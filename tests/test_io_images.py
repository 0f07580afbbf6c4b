import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from register.errors import FileError
from register.io.images import read_image
from register.paths import file_of, labels_of, stem_of

HALF_TURN = np.array([-1, -1, 1])


def oblique(voxels):
    image = sitk.GetImageFromArray(voxels.T)
    image.SetSpacing((0.8, 1.0, 1.5))
    image.SetOrigin((10, -20, 30))
    image.SetDirection(Rotation.from_rotvec([0.3, -0.2, 0.5]).as_matrix().ravel().tolist())
    return image


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.seg.nrrd"])
def test_voxels_are_where_itk_puts_them(tmp_path, name):
    voxels = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
    sitk.WriteImage(oblique(voxels), tmp_path / name, useCompression=name != "a.nrrd")
    image = read_image((tmp_path / name).rename(tmp_path / name.upper()))
    assert_array_equal(image.voxels, voxels)
    expected = oblique(voxels).TransformIndexToPhysicalPoint((2, 1, 4))
    assert_allclose((image.affine @ [2, 1, 4, 1])[:3], HALF_TURN * expected, atol=1e-5)


@pytest.mark.parametrize(
    ("path", "file", "labels", "stem"),
    [
        ("a/Seg.NII.gz:3, 5", "a/Seg.NII.gz", ["3", "5"], "Seg"),
        ("s.1.seg.nrrd:left lung", "s.1.seg.nrrd", ["left lung"], "s.1"),
        ("x.nii:1/10:30.mrk.json", "x.nii:1/10:30.mrk.json", None, "10:30"),
        ("lh.white", "lh.white", None, "lh.white"),
    ],
)
def test_a_path_gives_its_file_labels_and_stem(path, file, labels, stem):
    assert (file_of(path).as_posix(), labels_of(path), stem_of(path)) == (file, labels, stem)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
def test_extensions_count_towards_the_limit_before_they_are_loaded(tmp_path, monkeypatch, kind):
    image = kind(np.ones((2, 2, 2), np.uint8), np.eye(4))
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a" * 100_000))
    nib.save(image, tmp_path / "a.nii.gz")
    assert read_image(tmp_path / "a.nii.gz").voxels.sum() == 8
    monkeypatch.setattr("register.io.guards.MOST_BYTES", 10_000)
    monkeypatch.delattr(nib, "load")
    with pytest.raises(FileError, match="over the limit"):
        read_image(tmp_path / "a.nii.gz")
