"""FreeSurfer's surfaces, measured from `c_ras`, beside files that are measured from the scanner."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from shape_files import POINTS, TRIANGLES, VOLUME

from register import Shape, Transform, fit, interop, losses, read, write
from register.fitting import distance

OURS, THEIRS = np.array([5.0, -18, 2]), np.array([-3.0, 4, 9])
WORLD = POINTS + 3  # where both subjects' surfaces lie in the scanner


def surface(path, centre, in_scanner=False):
    points = WORLD if in_scanner else WORLD - centre
    volume = VOLUME | {"cras": centre}
    if path.suffix != ".gii":
        nib.freesurfer.write_geometry(path, points, TRIANGLES, "by a test", volume)
        tags = np.array([[2, 0, 20], [2, in_scanner, 20]], ">i4")
        path.write_bytes(path.read_bytes().replace(*map(bytes, tags)))
        return path
    meta = {
        f"VolGeom{row.upper()}_{axis}": str(value)
        for row in "xyzc"
        for axis, value in zip("RAS", volume[f"{row}ras"], strict=True)
    }
    matrix = nib.affines.from_matvec(np.eye(3), (WORLD - points)[0])
    space, array = nib.gifti.GiftiCoordSystem(int(in_scanner), 1, matrix), nib.gifti.GiftiDataArray
    vertices = array(points.astype("f4"), "pointset", meta=meta, coordsys=space)
    nib.GiftiImage(darrays=[vertices, array(TRIANGLES, "triangle")]).to_filename(path)
    return path


@pytest.fixture(scope="module")
def transform(tmp_path_factory):
    """In the scanner, this is the identity."""
    folder = tmp_path_factory.mktemp("fit")
    sides = surface(folder / "lh.white", OURS), surface(folder / "lh.gii", THEIRS)
    result = fit(*sides, "landmarks", align="none", quality="draft")
    assert result.report["path_length"] < 1e-6 and result.deformed.origin == tuple(THEIRS)
    result.transform.save(folder / "transform.npz")
    return Transform.load(folder / "transform.npz")


def test_bare_points_are_in_the_numbers_of_the_fitted_files(transform):
    assert_allclose(transform(WORLD - OURS), WORLD - THEIRS, atol=1e-5)
    assert_allclose(transform.then(transform)(WORLD - OURS), WORLD - THEIRS, atol=1e-5)


@pytest.mark.parametrize("in_scanner", [False, True])
@pytest.mark.parametrize("name", ["lh.pial", "pial.gii"])
def test_a_moved_surface_states_the_origin_of_its_numbers(transform, tmp_path, name, in_scanner):
    path = surface(tmp_path / name, OURS, in_scanner)
    write(transform(read(path)), path)
    moved, origin = read(path), np.zeros(3) if in_scanner else THEIRS
    assert_allclose(moved.points, WORLD - origin, atol=1e-5)
    assert_array_equal(moved.origin, origin)
    if name == "pial.gii":
        assert_array_equal(nib.load(path).darrays[0].coordsys.xform[:3, 3], origin)


def test_landmarks_in_the_scanner_meet_the_surface(transform, tmp_path):
    marks, white = tmp_path / "marks.fcsv", surface(tmp_path / "lh.white", OURS)
    write(Shape(WORLD, frame="RAS").in_frame("LPS"), marks)
    assert distance(white, marks, losses.named("landmarks"))["value"] < 1e-12
    assert interop.correspond(transform, white, marks).distances.max() < 1e-5
    write(transform(read(marks)), marks)
    assert_allclose(read(marks).points, WORLD, atol=1e-5)


def test_the_subjects_scans_follow_their_surfaces(transform, tmp_path):
    voxels = np.arange(9**3, dtype=np.int16).reshape(9, 9, 9)
    scan = interop.Image(voxels, np.eye(4), nib.Nifti1Header())
    assert_array_equal(interop.warp_image(transform, scan, scan).voxels, voxels)
    interop.write_image(interop.displacement_field(transform, scan), tmp_path / "field.nii")
    assert abs(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "field.nii"))).max() < 1e-4


def test_a_transform_that_knows_no_origins_moves_the_files_own_numbers(transform, tmp_path):
    path = surface(tmp_path / "lh.pial", OURS)
    write(replace(transform, origins=(None, None))(read(path)), path)
    assert_allclose(read(path).points, transform(WORLD - OURS), atol=1e-5)
    assert_array_equal(read(path).origin, OURS)
