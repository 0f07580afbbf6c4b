"""Partial targets, landmarks, weights, features and several objects."""

from dataclasses import replace

import numpy as np
import pytest
import synthetic as make

from register import Shape, fit
from register.errors import OptionError, ShapeError

RING = make.ring()


@pytest.mark.parametrize(("name", "limit"), [("curve", 1.0), ("surface", 1.5)])
def test_a_partial_target_fits_where_it_is_and_spares_the_rest(name, limit):
    (source, target), (ours, theirs) = make.shapes(name), make.marks(name)
    cut = np.quantile(target.points[:, 0], 0.7)
    result = fit(source, make.cropped(target, target.points[:, 0] < cut), partial=True)
    errors = 100 * np.linalg.norm(result.transform(ours) - theirs, axis=1) / make.size(theirs)
    assert errors[theirs[:, 0] < cut].mean() < limit
    assert errors[theirs[:, 0] > cut].mean() < 8
    assert np.quantile(result.shapes[0].fields["log_jacobian"], 0.05) > np.log(0.4)
    assert result.report["warnings"] == []


def test_a_partial_target_is_found_in_another_frame():
    source = make.outline()
    truth = make.placed(source, make.turn(10, 2), 20)
    result = fit(source, make.cropped(truth, source.points[:, 0] < 0.6), partial=True)
    assert make.error(result.deformed.points, truth.points) < 1


def test_stray_points_hardly_harm_a_cloud():
    source, target = make.shapes("cloud")
    strays = np.random.default_rng(0).uniform(target.points.min(0), target.points.max(0), (105, 3))
    clean = make.marks_error(make.fitted("cloud"), "cloud")
    assert make.marks_error(fit(source, np.r_[target.points, strays]), "cloud") < 1.5 * clean


@pytest.mark.parametrize("loss", ["sinkhorn", "varifold"])
def test_landmarks_slide_points_along_a_featureless_curve(loss):
    angles = np.arctan2(*RING.points.T[::-1])
    slid = angles + 0.3 * np.sin(2 * angles)
    truth = np.c_[np.cos(slid), np.sin(slid)]
    guided = fit(RING, RING, loss, landmarks=(RING.points[::10], truth[::10]))
    assert make.error(guided.deformed.points, truth) < 0.25 * make.error(RING.points, truth)
    assert make.gap(guided.deformed, RING) < 0.1


def test_landmarks_settle_the_pose():
    source = make.pebble()
    target = make.placed(make.bent(source), make.turn(160), 9)
    marks = source.points[::80], target.points[::80]
    result = fit(source, target, landmarks=marks, quality="draft")
    assert make.error(result.deformed.points, target.points) < 1.5
    assert result.report["warnings"] == []


@pytest.mark.parametrize("count", [1, 2])
def test_landmarks_too_few_to_tell_a_pose_still_pull(count):
    source, target = make.helix(), make.bent(make.helix())
    ours, theirs = (shape.points[[60, 140][:count]] for shape in (source, target))
    free, guided = (
        np.linalg.norm(fit(source, target, landmarks=marks).transform(ours) - theirs)
        for marks in (None, (ours, theirs))
    )
    assert guided < 0.5 * free


@pytest.mark.parametrize("kind", ["curves", "points"])
def test_what_has_no_weight_is_ignored(kind):
    source, truth = make.outline(), make.bent(make.outline())
    points = np.r_[truth.points, 0.5 * RING.points + 2]
    target = Shape(
        points, segments=np.r_[truth.cells, RING.cells + 200] if kind == "curves" else []
    )
    weights = np.repeat([1.0, 0.0], 200)
    by_name = fit(
        replace(source, fields={"w": np.ones(200)}),
        replace(target, fields={"w": weights}),
        weights="w",
    )
    direct = fit(source, replace(target, weights=weights))
    assert make.error(by_name.deformed.points, truth.points) < 1.5
    assert make.error(direct.deformed.points, truth.points) < 1.5


def test_weights_move_mass_to_where_the_target_is_heavy():
    x = RING.points[:, 0]
    result = fit(RING, replace(RING, weights=np.exp(x)), "mmd", align="none")
    assert result.deformed.points[:, 0].mean() > 0.15


@pytest.mark.parametrize("loss", ["sinkhorn", "mmd"])
@pytest.mark.parametrize("unit", [1, 1000])
def test_features_in_any_unit_turn_a_ring_onto_its_colours(loss, unit):
    truth = make.placed(RING, make.turn(20, 2))
    source, target = (replace(s, fields={"colour": unit * RING.points}) for s in (RING, truth))
    found = fit(source, target, loss, features="colour").deformed.points
    assert make.error(found, truth.points) < 0.4 * make.error(RING.points, truth.points)


def test_a_constant_feature_changes_nothing():
    pair = [replace(s, fields={"c": np.full(len(s.points), 7.0)}) for s in make.shapes("curve")]
    found = fit(*pair, features=["c"]).deformed.points
    assert make.error(found, make.fitted("curve").deformed.points) < 0.1


def test_each_object_goes_to_its_namesake_under_one_map():
    # The source's inner ring lies on the target's outer one.
    sources = {"inner": make.placed(RING, 0.8), "outer": RING}
    targets = {"outer": make.placed(RING, 0.8), "inner": make.placed(RING, 0.6)}
    result = fit(sources, targets)
    assert list(result.deformed) == list(sources)
    for name, source in sources.items():
        assert make.gap(result.deformed[name], targets[name]) < 0.2
        assert make.error(result.transform(source.points), result.deformed[name].points) < 1e-6


def test_objects_may_be_of_different_kinds():
    sources = {"skin": make.pebble(), "vessel": make.placed(make.helix(), 0.4)}
    targets = {name: make.bent(shape) for name, shape in sources.items()}
    result = fit(sources, targets, quality="draft")
    for name, target in targets.items():
        assert make.gap(result.deformed[name], target) < 0.4


@pytest.mark.parametrize(
    ("source", "target", "options", "message"),
    [
        ({"a": RING}, {"b": RING}, {}, "same names"),
        ({"a": RING}, RING, {}, "same names"),
        ({}, {}, {}, "objects"),
        (RING, RING, {"weights": "mass"}, "source.*no point field 'mass'"),
        (replace(RING, fields={"c": RING.points}), RING, {"features": "c"}, "target.*no point"),
        (replace(RING, fields={"w": -np.ones(200)}), RING, {"weights": "w"}, "negative"),
        (RING, RING, {"landmarks": (RING.points[:4], RING.points[:5])}, "must pair up"),
        (make.helix(), make.helix(), {"landmarks": (RING, RING)}, "no z in the landmarks"),
        ({1: RING, 2: RING}, {1: RING, 2: RING}, {"loss": "landmarks"}, "given separately"),
    ],
)
def test_guidance_that_does_not_add_up_says_why(source, target, options, message):
    with pytest.raises((ShapeError, OptionError), match=message):
        fit(source, target, **options)
