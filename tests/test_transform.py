"""Transforms: time, inverses, Jacobians, the kinds of shape that they move, and their files."""

import math
import os
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import pyvista as pv
import torch
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from torch import float64
from torch.testing import assert_close

from register import engine
from register.deformation import Geodesic, Transform, archive, leg
from register.engine import order
from register.errors import FileError, NotEnoughMemoryError, OptionError, ShapeError
from register.shapes.shape import Shape

EACH_DIMENSION = pytest.mark.parametrize("dimension", [2, 3])
TIMES = [0.0, 0.2, 0.3, 0.77, 1.0]


def points(count, dimension=3):
    return torch.randn(count, dimension, dtype=float64)


def warp(dimension=3):
    """A mild affine map, then a coarse geodesic and a fine one, on shapes of size 2."""
    alignment = torch.eye(4, dtype=float64)
    alignment[:dimension, :dimension] += 0.15 * points(dimension, dimension)
    alignment[:dimension, 3] = 0.3
    geodesics = tuple(
        Geodesic(0.5 * points(10, dimension), 0.06 * points(10, dimension), widths, weights, 6)
        for widths, weights in [((0.8,), (1.0,)), ((0.5, 2.0), (0.75, 0.25))]
    )
    centre = torch.tensor([0.2, -0.1, 0.4 * (dimension - 2)], dtype=float64)
    return Transform(alignment, centre, 2.0, geodesics, (0.3, 0.7))


def straight(*momenta, durations):
    """Geodesics of one control point and so wide a kernel that they translate."""
    q = torch.zeros(1, 3, dtype=float64)
    geodesics = {p: Geodesic(q, q + torch.tensor(p), (1e9,), (1.0,), 3) for p in momenta}
    chain = tuple(geodesics[p] for p in momenta)
    return Transform(torch.eye(4, dtype=float64), q[0], 2.0, chain, durations)


@pytest.mark.parametrize(
    ("time", "expected"),
    [(0, [0, 0]), (0.125, [1, 0]), (0.625, [2, 1]), (1, [2, 2])],
)
def test_time_runs_through_the_geodesics_in_turn(time, expected):
    transform, x = straight((1, 0, 0), (0, 1, 0), durations=(0.25, 0.75)), points(5)
    assert_close(transform(x, time), x + torch.tensor([*expected, 0]))


def test_a_geodesic_may_be_used_twice():
    transform, x = straight((1, 0, 0), (1, 0, 0), durations=(0.5, 0.5)), points(5)
    for time in 0.25, 0.75:
        assert_close(transform(x, time), x + torch.tensor([4 * time, 0, 0]))


def test_time_zero_is_the_alignment():
    transform, x = warp(), points(20)
    assert_close(transform(x, 0), x @ transform.alignment[:3, :3].T + transform.alignment[:3, 3])


def test_paths_are_continuous_across_steps_and_geodesics():
    transform, x = warp(), points(20)
    for time in 0.0, 0.05, 0.3, 0.3 + 0.7 / 6, 1.0:
        for nudge in 1e-9, -1e-9:
            assert_close(
                transform(x, np.clip(time + nudge, 0, 1)), transform(x, time), rtol=0, atol=1e-7
            )


@EACH_DIMENSION
@pytest.mark.parametrize("time", TIMES)
def test_the_inverse_undoes_the_map_at_any_time(dimension, time):
    transform, x = warp(dimension), points(100, dimension)
    inverse = transform.inverse()
    assert_close(inverse(transform(x, time), time), x, rtol=0, atol=1e-10)
    assert_close(transform(inverse(x, time), time), x, rtol=0, atol=1e-10)
    assert inverse.inverse()(x, time).equal(transform(x, time))


@pytest.mark.parametrize(("dimension", "columns"), [(3, 3), (2, 2), (2, 3)])
@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("time", [0.0, 0.5, 1.0])
def test_the_jacobian_and_autograd_match_finite_differences(dimension, columns, inverted, time):
    transform, x = replace(warp(dimension), inverted=inverted), points(8, columns)
    steps = 1e-5 * torch.eye(columns, dtype=float64)
    slopes = [(transform(x + h, time) - transform(x - h, time)) / 2e-5 for h in steps]
    expected = torch.stack(slopes, dim=2)
    assert_close(transform.jacobian(x, time), expected, rtol=0, atol=1e-6)
    automatic = torch.autograd.functional.jacobian(lambda x: transform(x, time).sum(0), x)
    assert_close(automatic.transpose(0, 1), expected, rtol=0, atol=1e-6)


def test_the_inverse_is_differentiable_where_the_flow_stands_still():
    # Between opposite momenta the velocity is zero, but its derivative is not.
    q = torch.tensor([[0.5, 0, 0], [-0.5, 0, 0]], dtype=float64)
    geodesic = Geodesic(q, 0.5 * q, (0.8,), (1.0,), 3)
    inverse = Transform(torch.eye(4, dtype=float64), 0 * q[0], 1.0, (geodesic,), (1.0,)).inverse()
    automatic = torch.autograd.functional.jacobian(inverse, 0 * q[:1])[0, :, 0]
    assert_close(automatic, inverse.jacobian(0 * q[:1])[0])


def test_a_plane_transform_leaves_z_alone():
    transform, x = warp(2), points(10)
    assert_close(transform(x), torch.cat([transform(x[:, :2]), x[:, 2:]], dim=1))


def test_arrays_and_tensors_come_back_as_they_were_given():
    transform, x = warp(), torch.randint(-2, 3, (9, 3))
    expected = transform(x.double())
    for given, dtype in (x, torch.float32), (x.float(), torch.float32), (x.half(), torch.float16):
        assert_close(transform(given), expected.to(dtype))
    for given, dtype in (x.tolist(), "f8"), (x.numpy(), "f8"), (x.float().numpy(), "f4"):
        assert_allclose(transform(given), expected.numpy().astype(dtype), rtol=1e-6, strict=True)


def test_any_layout_of_an_array_is_moved_and_left_unchanged():
    transform, x = warp(), points(9).numpy()
    frozen = x.copy()
    frozen.flags.writeable = False
    for given in x[::-1], np.asfortranarray(x), x.astype(">f8"), frozen:
        before = given.copy()
        assert_allclose(transform(given), transform(before.tolist()))
        assert_array_equal(given, before)
    assert_allclose(transform.jacobian(x), transform.jacobian(torch.from_numpy(x)))
    with pytest.raises(ShapeError, match="vertex 1 is not finite"):
        transform(np.array([[0, 0, 0], [0, math.nan, 0]]))


def test_meshes_come_back_as_moved_copies():
    transform, sphere, ball = warp(), pv.Sphere(), trimesh.creation.icosphere(1)
    sphere["height"], before = sphere.points[:, 2].copy(), sphere.points.copy()
    moved_sphere, moved_ball = transform(sphere), transform(ball)
    assert isinstance(moved_sphere, pv.PolyData) and isinstance(moved_ball, trimesh.Trimesh)
    assert_array_equal(sphere.points, before)
    assert_allclose(moved_sphere.points, transform(before), atol=1e-6)
    assert_allclose(moved_ball.vertices, transform(np.array(ball.vertices)))
    assert_array_equal(moved_sphere.faces, sphere.faces)
    assert_array_equal(moved_ball.faces, ball.faces)
    assert_array_equal(moved_sphere["height"], sphere["height"])


@pytest.mark.parametrize("inverted", [False, True])
def test_normals_stay_normal_to_the_surface(inverted):
    transform = replace(warp(), inverted=inverted)
    x = torch.nn.functional.normalize(points(30))
    tangents = torch.linalg.cross(x, points(30))
    normals = transform(Shape(x.numpy(), fields={"Normals": x.numpy()})).fields["Normals"]
    carried = (transform(x + 1e-5 * tangents) - transform(x - 1e-5 * tangents)) / 2e-5
    assert_allclose((normals * carried.numpy()).sum(1), 0, atol=1e-6)
    assert_allclose(np.linalg.norm(normals, axis=1), 1)
    assert ((normals * x.numpy()).sum(1) > 0).all()


@pytest.mark.parametrize(("scale", "offset"), [(1.0, 1e6), (1e-8, 0.0), (1e8, 0.0)])
def test_the_origin_and_the_unit_do_not_matter(scale, offset):
    transform, x = warp(), points(20)
    frame = torch.diag(torch.tensor([scale] * 3 + [1.0], dtype=float64))
    frame[:3, 3] = offset
    far = replace(
        transform,
        alignment=frame @ transform.alignment @ frame.inverse(),
        centre=transform.centre * scale + offset,
        size=transform.size * scale,
    )
    for ours, theirs in (far, transform), (far.inverse(), transform.inverse()):
        assert_close((ours(x * scale + offset) - offset) / scale, theirs(x), rtol=0, atol=1e-8)


@pytest.mark.parametrize("time", [0.0, 0.4, 1.0])
def test_a_composition_is_its_links_in_turn(tmp_path, time):
    a, b, c, x = warp(), warp(2).inverse(), warp(), points(20)
    a.then(b.then(c)).save(tmp_path / "whole.npz")
    whole = Transform.load(tmp_path / "whole.npz")
    assert_close(whole(x, time), c(b(a(x, time), time), time))
    assert_close(whole.inverse()(whole(x, time), time), x, rtol=0, atol=1e-9)
    automatic = torch.autograd.functional.jacobian(lambda x: whole(x, time).sum(0), x)
    assert_close(whole.jacobian(x, time), automatic.transpose(0, 1))


@pytest.mark.parametrize("integrator", ["midpoint", "euler"])
def test_a_composition_is_differentiable_in_points_momenta_and_alignment(integrator):
    first, second = warp(), warp()

    def move(x, momenta, shift):
        geodesic = replace(first.geodesics[0], momenta=momenta, steps=3, integrator=integrator)
        alignment = first.alignment + torch.nn.functional.pad(shift, (3, 0, 0, 1))
        link = replace(first, alignment=alignment, geodesics=(geodesic,), durations=(1.0,))
        return link.then(second).then(link.inverse())(x, 0.8)

    given = [
        t.clone().requires_grad_() for t in (points(4), first.geodesics[0].momenta, points(3, 1))
    ]
    assert torch.autograd.gradcheck(move, given, fast_mode=True)


def test_running_out_of_memory_is_one_error(monkeypatch):
    for library in np, torch:
        monkeypatch.setattr(engine, "in_order", lambda *_, make=library.empty: make(2**55))
        with pytest.raises(NotEnoughMemoryError, match=r"moving the points ran out of memory$"):
            warp()(points(2))


def test_chunks_and_empty_tensors(monkeypatch):
    transform, x = warp(), points(20)
    expected = transform(x), transform.jacobian(x)
    monkeypatch.setattr(order, "CHUNK", 4)
    monkeypatch.setattr(order, "BATCH", 9)
    monkeypatch.setattr(leg, "BATCH", 13)
    assert_close((transform(x), transform.jacobian(x)), expected)
    for either in transform, transform.inverse():
        assert (either(x[:0]).shape, either.jacobian(x[:0]).shape) == ((0, 3), (0, 3, 3))


def test_wrong_points_and_times_are_refused():
    transform = warp()
    for shape in (5, 2), (5, 4), (3,), (2, 5, 3):
        with pytest.raises(ShapeError, match="3-D transform cannot move"):
            transform(torch.zeros(shape))
    for time in math.nan, math.inf, -11, "0.5", None:
        with pytest.raises(OptionError, match="time must be between"):
            transform(points(2), time)


@pytest.mark.parametrize("time", [-0.1, 1.1])
def test_a_chain_is_not_carried_past_its_ends(time):
    with pytest.raises(OptionError, match="between 0 and 1"):
        warp()(points(2), time)


@pytest.fixture
def saved(tmp_path):
    warp().save(tmp_path / "transform.npz")
    return tmp_path / "transform.npz"


@EACH_DIMENSION
@pytest.mark.parametrize("inverted", [False, True])
def test_a_saved_transform_is_the_same_map_and_needs_no_pickle(tmp_path, dimension, inverted):
    transform, x = replace(warp(dimension), inverted=inverted), points(20, dimension)
    transform.save(tmp_path / "map")
    assert [path.name for path in tmp_path.iterdir()] == ["map"]
    with np.load(tmp_path / "map", allow_pickle=False) as stored:
        assert all(stored[name].dtype.kind in "fibU" for name in stored)
    assert Transform.load(tmp_path / "map")(x, 0.6).equal(transform(x, 0.6))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("version", "one"),
        ("version", math.inf),
        ("momenta_1", None),
        ("momenta_0", np.zeros((9, 3))),
        ("control_points_1", np.zeros((10, 2))),
        ("widths_0", [0.0]),
        ("widths_0", [1e-200]),
        ("widths_0", [1e200]),
        ("weights_1", [1.0]),
        ("steps_0", 0),
        ("steps_0", 10**9),
        ("alignment", np.zeros((4, 4))),
        ("centre", [0, math.nan, 0]),
        ("centre", np.array([0, None, 0], object)),
        ("size", -1.0),
        ("durations", []),
        ("durations", [0.3]),
        ("inverted", [True, False]),
        ("version", 0),
        ("links", 2),
        ("links", 10**12),
        ("steps_0", 2.5),
        ("frames", ["LPS", ""]),
        ("frames", ["LPS", "LAS"]),
        ("integrator_1", "leapfrog"),
        ("momenta_0", np.full((10, 3), 1e300)),
        ("momenta_0", np.zeros((10, 3), complex)),
        ("alignment", np.ones((4, 4)) + np.eye(4)),
    ],
)
def test_impossible_entries_are_refused(saved, name, value):
    with np.load(saved) as stored:
        entries = {**stored, name: value}
    np.savez(saved, **{key: entry for key, entry in entries.items() if entry is not None})
    with pytest.raises(FileError, match=r"transform\.npz: not a transform, or a damaged one"):
        Transform.load(saved)


def test_a_newer_format_asks_for_a_newer_release(saved):
    np.savez(saved, version=2)
    with pytest.raises(FileError, match="version 2 needs a newer release"):
        Transform.load(saved)


def test_truncated_missing_and_foreign_files_are_refused(saved, data):
    whole = saved.read_bytes()
    for length in range(0, len(whole), 97):
        saved.write_bytes(whole[:length])
        with pytest.raises(FileError, match="damaged"):
            Transform.load(saved)
    for path in saved.with_name("absent.npz"), saved.parent, Path(os.devnull), data / "source.vtk":
        with pytest.raises(FileError, match=path.name):
            Transform.load(path)


def test_a_changed_byte_is_either_refused_or_harmless(saved):
    whole, x, refused = saved.read_bytes(), points(3), 0
    expected = Transform.load(saved)(x)
    positions = range(0, len(whole), 7)
    for position in positions:
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        saved.write_bytes(damaged)
        try:
            assert Transform.load(saved)(x).equal(expected)
        except FileError:
            refused += 1
    assert refused > len(positions) / 2


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_an_archive_that_expands_is_refused_unread(saved, monkeypatch, method):
    monkeypatch.setattr(archive, "MOST_BYTES", 2**20)
    with zipfile.ZipFile(saved, "a", method) as members:
        members.writestr("padding.npy", bytes(2**21))
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda *_: pytest.fail("it was unpacked"))
    with pytest.raises(FileError, match=r"more than 1 MiB|compressed in a way"):
        Transform.load(saved)


def test_an_entry_that_claims_billions_of_points_is_refused(saved):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**11, 3)}
    with zipfile.ZipFile(saved, "a") as members, members.open("centre", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(FileError, match="damaged"):
        Transform.load(saved)


def test_what_could_not_be_loaded_is_not_saved(saved):
    before, many = saved.read_bytes(), points(2000)
    endless = replace(warp(), geodesics=(Geodesic(many, many, (1.0,), (1.0,), 10_000),) * 2)
    with pytest.raises(FileError, match="steps in all"):
        endless.save(saved)
    assert saved.read_bytes() == before


def test_a_file_of_version_1_is_still_the_same_map():
    """It has two links, frames, both integrators and an inverse. Never write it again."""
    transform = Transform.load(Path(__file__).parent / "stored" / "transform_v1.npz")
    x = np.array([[0, 0, 0], [1, -0.5, 0.25]])
    whole = [[-0.726741665, -1.127993911, 0.566663702], [-1.862139326, -1.066341419, 0.766004813]]
    half = [[-0.660940026, -1.159019907, 0.430170317], [-1.810363076, -1.099780214, 0.630905831]]
    assert_allclose([transform(x), transform(x, 0.5)], [whole, half], rtol=0, atol=1e-8)
    assert (transform.source_frame, transform.target_frame) == ("RAS", "LPS")


def test_saving_where_no_file_can_go_is_an_error(tmp_path):
    with pytest.raises(FileError, match="cannot be written"):
        warp().save(tmp_path / "absent" / "transform.npz")
