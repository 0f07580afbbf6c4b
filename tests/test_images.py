"""Warped images and displacement fields, with SimpleITK as the judge."""

from dataclasses import replace
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import synthetic as make
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from test_cli import assert_fails, run
from test_transform import straight, warp

from register import Transform, interop
from register.errors import ResultWarning, ShapeError
from register.interop.grid import Grid
from register.interop.lattice import displacements
from register.interop.warping import chosen_interpolation

SIGNS = {"LPS": np.ones(3), "RAS": np.array([-1, -1, 1])}
SPACING = (0.11, 0.08, 0.2)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def oblique(name, voxels=None, angles=(20, -35, 50), spacing=SPACING):
    """Have ITK write a turned, mirrored and anisotropic image around the origin."""
    voxels = np.zeros((30, 41, 17), np.uint8) if voxels is None else voxels
    axes = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * [1, -1, 1]
    image = sitk.GetImageFromArray(voxels.T)
    image.SetSpacing(spacing)
    image.SetDirection(axes.ravel())
    image.SetOrigin(-axes @ (np.multiply(spacing, voxels.shape) / 2))
    sitk.WriteImage(image, name)
    return image


def itk_transform(name):
    return sitk.DisplacementFieldTransform(sitk.ReadImage(name, sitk.sitkVectorFloat64))


def itk_error(name, image, transform, frames):
    """The largest gap between ITK's points and ours, in the smallest side of a voxel."""
    indices = np.random.default_rng(0).random((4000, 3)) * (np.array(image.GetSize()) - 1)
    x = np.array([image.TransformContinuousIndexToPhysicalPoint(i) for i in indices.tolist()])
    theirs = list(map(itk_transform(name).TransformPoint, x.tolist()))
    ours = transform(x * SIGNS[frames[0]]) * SIGNS[frames[1]]
    return np.linalg.norm(theirs - ours, axis=1).max() / min(image.GetSpacing())


@pytest.mark.parametrize(
    ("frames", "options", "meant", "name"),
    [
        (("LPS", "LPS"), "", ("LPS", "LPS"), "field.nii.gz"),
        (("RAS", "LPS"), "", ("RAS", "LPS"), "field.nrrd"),
        (("RAS", "LPS"), "--inverse", ("LPS", "RAS"), "field.NII.gz"),
        (None, "", ("RAS", "RAS"), "field.nii"),
        (None, "--frame lps", ("LPS", "LPS"), "field.nii"),
    ],
)
def test_itk_moves_points_as_we_do(frames, options, meant, name):
    transform, image = replace(warp(), frames=frames), oblique("grid.nii.gz")
    transform.save("t.npz")
    done = run("export", "t.npz", "--reference", "grid.nii.gz", "-o", name, *options.split())
    Path(name).rename(name := name.lower())
    ours = transform.inverse() if "inverse" in options else transform
    assert itk_error(name, image, ours, meant) < 0.1
    assert sitk.ReadImage(name).GetSize() == image.GetSize()
    assert "finer" not in done.stdout
    assert done.stderr == "" and ("stated no frame" in done.stdout) == (not frames and not options)


def test_a_grid_too_coarse_for_a_real_fit_is_divided():
    transform, image = make.fitted("surface").transform, oblique("grid.nii", np.zeros((20, 26, 9)))
    transform.save("t.npz")
    assert "finer" in run("export", "t.npz", "--reference", "grid.nii", "-o", "divided.nii").stdout
    with pytest.warns(ResultWarning, match="voxels off"):
        interop.write_image(interop.displacement_field(transform, "grid.nii", divide=1), "own.nii")
    divided, own = (itk_error(n, image, transform, ["RAS"] * 2) for n in ("divided.nii", "own.nii"))
    assert divided < 0.1 < own


def test_a_nifti_field_is_laid_out_as_ants_writes_it():
    oblique("grid.nii")
    interop.write_image(interop.displacement_field(warp(), "grid.nii"), "field.nii")
    field = nibabel.load("field.nii")
    assert (field.shape, field.header["intent_code"]) == ((30, 41, 17, 1, 3), 1007)
    assert_allclose(field.get_qform(), nibabel.load("grid.nii").affine, atol=1e-5)


@pytest.mark.parametrize("shape", [(70, 65, 33), (150, 98, 1), (2, 3, 260)])
def test_the_lattice_gives_every_voxel_from_few_evaluations(monkeypatch, shape):
    transform, affine = warp().inverse(), np.diag([0.04, 0.03, 0.06, 1])
    affine[:3, 3] = -affine.diagonal()[:3] * shape / 2
    grid, counts, call = Grid(shape, affine), [], Transform.__call__
    centres = np.concatenate(list(grid.planes()))[::7]
    expected = transform(centres) - centres
    monkeypatch.setattr(Transform, "__call__", lambda *a: counts.append(len(a[1])) or call(*a))
    found = displacements(transform, grid, 1.0, 0.03).reshape(-1, 3)
    assert_allclose(found[::7], expected, rtol=0, atol=0.02 * 0.03)
    assert sum(counts) < len(found) / 3


@pytest.mark.parametrize("extension", [".nii.gz", ".nrrd"])
@pytest.mark.parametrize("kind", ["nearest", "linear"])
def test_an_image_is_warped_as_itk_does_it_with_our_field(kind, extension):
    i, j, k = np.indices((36, 40, 20))
    noise = np.random.default_rng(0).integers(0, 9, i.shape)
    voxels = 7 * (i // 6) + 100 * (j // 8 + k // 5) if kind == "nearest" else 9 * i + j * k + noise
    moving = oblique(f"moving{extension}", voxels.astype(np.int16))
    fixed = oblique("fixed.nii", angles=(-10, 5, 80))
    replace(warp(), frames=("RAS", "LPS")).save("t.npz")
    options = "--reference", "fixed.nii", "--time", 0.8
    done = run(
        "apply", "t.npz", f"moving{extension}", "-o", f"ours{extension}", *options, "--outside", -5
    )
    run("export", "t.npz", "--inverse", "-o", "field.nii", *options)
    how = {"nearest": sitk.sitkNearestNeighbor, "linear": sitk.sitkLinear}[kind]
    theirs = sitk.Resample(moving, fixed, itk_transform("field.nii"), how, -5, sitk.sitkFloat32)
    ours = sitk.ReadImage(f"ours{extension}")
    for aspect in sitk.Image.GetOrigin, sitk.Image.GetSpacing, sitk.Image.GetDirection:
        assert_allclose(aspect(ours), aspect(fixed), atol=1e-5)
    ours, theirs = map(sitk.GetArrayFromImage, (ours, theirs))
    assert np.isclose(ours, theirs, atol=0.05).mean() > 0.999 and 0.3 < (ours != -5).mean() < 0.99
    assert kind in done.stdout and ours.dtype == {"nearest": "i2", "linear": "f4"}[kind]


def test_an_image_goes_where_the_shape_goes_and_keeps_its_time_axis():
    voxels = np.zeros((9, 8, 7, 2), np.int64)
    voxels[2, 3, 4] = 2**60 + 1, 5
    given = nibabel.Nifti1Image(voxels, np.eye(4), dtype=np.int64)
    given.header.set_zooms((1, 1, 1, 2.5))
    given.to_filename("a.nii")
    shift = straight((1.5, 0.5, 0), durations=(1.0,))
    assert_allclose(shift([[2, 3, 4]]), [[5, 4, 4]])
    interop.write_image(interop.warp_image(shift, "a.nii", "a.nii"), "b.nii")
    moved = nibabel.load("b.nii")
    assert_array_equal(moved.dataobj, np.roll(voxels, (3, 1), (0, 1)))
    assert moved.header.get_zooms()[3] == 2.5


def test_slicers_segments_keep_their_names_and_layers():
    voxels = np.zeros((2, 9, 8, 7), np.uint8)
    voxels[1, 2, 3, 4] = 1
    header = {"space": "left-posterior-superior", "kinds": ["list", *["domain"] * 3]}
    header |= {"space directions": np.vstack([[np.nan] * 3, np.eye(3)]), "Segment0_Name": "liver"}
    nrrd.write("a.seg.nrrd", voxels, header)
    shift = straight((1.5, 0.5, 0), durations=(1.0,))
    interop.write_image(interop.warp_image(shift, "a.seg.nrrd", "a.seg.nrrd"), "b.seg.nrrd")
    moved, kept = nrrd.read("b.seg.nrrd")
    assert_array_equal(moved, np.roll(voxels, (3, 1), (1, 2)))
    assert (kept["Segment0_Name"], kept["kinds"]) == ("liver", header["kinds"])


def test_labels_are_told_from_scans():
    rng, (i, j, k) = np.random.default_rng(0), np.indices((40, 40, 40))
    ball = (i - 20) ** 2 + (j - 20) ** 2 + (k - 20) ** 2 < 15**2
    scan = ball * rng.normal(100 + i, 3)
    parcels, specks = ball * (i // 3 + 20 * (j // 3) + 400 * (k // 3)), rng.integers(0, 5, i.shape)
    cases = {
        "nearest": [parcels, 1.0 * parcels, specks],
        "linear": [scan, scan.astype("u1"), ball / 2],
    }
    for expected, images in cases.items():
        for voxels in images:
            assert chosen_interpolation(interop.Image(voxels, np.eye(4), {}), "auto") == expected


def test_a_grid_apart_from_the_shapes_is_warned_of():
    far = replace(warp(), centre=torch.tensor([40.0, 0, 0], dtype=torch.float64))
    far.save("t.npz")
    oblique("a.nii")
    done = run("apply", "t.npz", "a.nii", "--reference", "a.nii", "-o", "b.nii")
    assert "warning: the image lies apart" in done.stderr


def test_a_sheared_grid_is_not_given_to_itk():
    with pytest.raises(ShapeError, match="right angles"):
        interop.displacement_field(warp(), interop.Image(np.zeros((3, 3, 3)), np.tri(4).T, {}))


@pytest.mark.parametrize(
    ("arguments", "message", "status"),
    [
        ("apply t.npz a.nii -o b.nii", "--reference", 2),
        ("apply t.npz a.nii:3 -o b.nii --reference a.nii", "labels", 2),
        ("apply t.npz a.nii -o b.vtk --reference a.nii", "b.vtk is not an image", 2),
        ("apply t.npz a.nii:1 -o a.nii --force --reference a.nii", "labels", 2),
        ("apply t.npz a.nii -o b.nii --reference absent.nii", "absent.nii", 1),
        ("apply t.npz a.nii -o b.mgz --reference a.nii", "b.mgz", 1),
        ("apply t.npz a.nii -o b.nii --reference a.nii --outside -1", "--outside", 1),
        ("apply t.npz a.nii -o b.nii --reference a.nii --frame RAS", "--frame", 1),
        ("apply t.npz a.nii -o b.nii --reference a.nii --time 2", "time", 1),
        ("export t.npz --reference a.nii -o a.nii --force", "is an input", 1),
        ("export t.npz --reference a.nii -o b.vtk", "b.vtk", 1),
        ("export t.npz --reference a.nii -o b.nii --divide 999", "over the limit", 1),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(arguments, message, status):
    replace(warp(), frames=("LPS", "LPS")).save("t.npz")
    oblique("a.nii")
    assert_fails(arguments.split(), message, status)
