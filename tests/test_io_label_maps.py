import nibabel as nib
import nrrd
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from shape_files import OBLIQUE, refusal

from register.errors import FileError, OptionError
from register.io import read

CENTRE, RADIUS = np.array([12.3, 11.6, 12.1]), 9
OFFSETS = np.moveaxis(np.indices((24, 24, 24)), 0, -1) - CENTRE
BALL = np.linalg.norm(OFFSETS, axis=-1) < RADIUS
HALVES = (BALL * np.where(OFFSETS[..., 0] < 0, 3, 5)).astype(np.uint8)


def mesh(shape):
    return trimesh.Trimesh(shape.points, shape.triangles, process=False)


@pytest.fixture
def save(tmp_path):
    def save(voxels, affine=OBLIQUE):
        nib.save(nib.Nifti1Image(voxels, affine), tmp_path / "seg.nii.gz")
        return tmp_path / "seg.nii.gz"

    return save


@pytest.mark.parametrize("affine", [OBLIQUE, OBLIQUE @ np.diag([-1, 1, 1, 1])])
def test_a_ball_becomes_a_smooth_closed_outward_sphere_in_the_world(save, affine):
    shape = read(save(BALL.astype(np.float32), affine))
    assert shape.frame == "RAS" and mesh(shape).is_watertight
    assert mesh(shape).volume == pytest.approx(3 * BALL.sum(), rel=0.02)
    in_voxels = shape.with_points(nib.affines.apply_affine(np.linalg.inv(affine), shape.points))
    assert_allclose(np.linalg.norm(in_voxels.points - CENTRE, axis=1), RADIUS, atol=0.4)
    # The staircase of unsmoothed marching cubes has too much area to pass.
    assert mesh(in_voxels).area == pytest.approx(4 * np.pi * RADIUS**2, rel=0.02)


def test_labels_are_chosen_apart_or_joined(save):
    path = save(HALVES)
    assert [set(read(p).fields["label"]) for p in (path, f"{path}:5")] == [{3, 5}, {5}]
    assert_array_equal(read(f"{path}:5, 3").points, read(path, labels=[5, 3]).points)
    assert [mesh(read(path, labels=labels)).body_count for labels in (3, "3,5", "3+5")] == [1, 2, 1]
    with pytest.raises(FileError, match=r"'4' is not in the image \(labels: 3, 5\)"):
        read(f"{path}:4")
    with pytest.raises(OptionError, match="only in a label map"):
        read(path.with_name("a.vtk"), labels=[1])


def test_a_thin_plate_at_the_images_edge_keeps_its_volume(save):
    shape = read(save(np.ones((20, 20, 1), np.uint8), np.eye(4)))
    assert mesh(shape).is_watertight and mesh(shape).volume == pytest.approx(400, rel=0.15)


def test_slicers_overlapping_segments_are_chosen_by_name_in_the_files_frame(tmp_path):
    header = {
        "space": "left-posterior-superior",
        "space directions": np.vstack([np.full(3, np.nan), 2 * np.eye(3)]),
        "space origin": [100, 0, 0],
    }
    for i, name in enumerate(["Whole ball", "half"]):
        details = {"Name": name, "Layer": str(i), "LabelValue": "1"}
        header |= {f"Segment{i}_{key}": value for key, value in details.items()}
    path = tmp_path / "a.seg.nrrd"
    nrrd.write(str(path), np.array([BALL, HALVES == 3], np.uint8), header)
    shape = read(f"{path}:whole ball")
    assert shape.frame == "LPS"
    assert_allclose(mesh(shape).center_mass, 2 * CENTRE + [100, 0, 0], atol=0.1)
    with pytest.raises(FileError, match="in several layers"):
        read(f"{path}:1")


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (0 * HALVES, "every voxel is zero"),
        (HALVES / 2, "not whole numbers"),
        (np.random.default_rng(0).integers(0, 99, (9, 9, 9), np.uint8), "a scan, not a label map"),
        (np.stack([HALVES] * 2, axis=3), "2 volumes"),
    ],
)
def test_other_images_are_refused(save, voxels, cause):
    assert cause in refusal(save(voxels))
