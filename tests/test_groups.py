"""The permutation test, and the tables that say who is in which group."""

from datetime import datetime

import numpy as np
import pytest
import torch
from scipy import stats
from synthetic import outline

from register import population
from register.errors import FileError, OptionError
from register.population import permutation
from register.population.fitter import Fitter
from register.population.metadata import known_values

LABELS = ["a"] * 7 + ["b"] * 9


def test_the_test_holds_its_level_on_random_labels():
    rng = np.random.default_rng(0)
    scores = rng.standard_t(3, size=(16, 6)) * [5, 3, 1, 1, 1, 1]
    designs = (permutation.design_of_groups(rng.permutation(LABELS)) for _ in range(2000))
    tests = (permutation.permutation_test(scores, d, 99, seed) for seed, d in enumerate(designs))
    p_values = np.array([p for _, p in tests])
    for level in 0.01, 0.05, 0.5:
        assert stats.binomtest(int((p_values <= level).sum()), 2000, level).pvalue > 0.01


def test_on_one_score_it_agrees_with_the_analysis_of_variance():
    labels = np.repeat([0, 1, 2], 20)
    values = np.random.default_rng(1).normal(size=60) + 0.3 * labels
    share, p = permutation.permutation_test(values[:, None], permutation.design_of_groups(labels))
    expected = stats.f_oneway(*values.reshape(3, 20))
    assert share / (1 - share) * 57 / 2 == pytest.approx(expected.statistic)
    assert p == pytest.approx(expected.pvalue, abs=0.02)


@pytest.fixture
def study():
    """Noisy momenta, of which group b's push out the outline's right-hand end."""
    template = Fitter.of("sinkhorn", {"kernel_width": "1%"}).template([outline()])
    q = template.control_points
    momenta = 1e-3 * torch.randn(len(LABELS), *q.shape, dtype=q.dtype)
    momenta[7:, q[:, 0].argmax(), 0] += 0.03
    model = population.ShapeModel.of(template, momenta)
    report = {"warnings": ["The fit is doubtful for A."]}
    return population.Atlas(model, tuple("ABCDEFGHIJKLMNOP"), momenta, torch.empty(0), report)


def test_a_difference_is_found_where_it_lies(study):
    result = population.compare(study, LABELS, permutations=999)
    assert result.report["warnings"] == study.report["warnings"]
    (shape,) = result.shapes
    x, p_values = shape.points[:, 0], shape.fields["p_value"]
    assert result.p_value < 0.01 and p_values[x.argmax()] < 0.01 and p_values[x < 0].min() > 0.05
    push = 0.03 * study.model.template.frame.size
    assert shape.fields["difference"][x.argmax()] == pytest.approx([push, 0, 0], abs=0.3 * push)


def test_a_series_is_matched_by_its_index_unless_that_only_counts():
    def series(values):  # as in pandas, it is no Mapping, and iterates over its values
        methods = {"keys": values.keys, "items": values.items, "__iter__": values.values().__iter__}
        return type("Series", (), methods)()

    assert known_values(series({"b": 2, "a": 1}), ["a", "b"]) == ([0, 1], [1, 2])
    assert known_values(series({12: 2, 11: np.nan}), ["11", "12"]) == ([1], [2])
    assert known_values(series({0: 2, 1: 1}), ["a", "b"]) == ([0, 1], [2, 1])


def test_measurements_are_tested_for_a_trend_and_codes_are_groups(study):
    assert population.compare(study, np.arange(16) / 2, permutations=9).report["test"] == "trend"
    codes = population.compare(study, np.arange(16.0) % 3, permutations=9)
    assert codes.report["groups"] == {"0": 6, "1": 5, "2": 5}
    for labels in ["a"] * 16, study.names, LABELS[1:], ["unknown", "1", *map(str, range(14))]:
        with pytest.raises(OptionError):
            population.compare(study, labels)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,age\nb,2.5\nextra,7\na,1\n", [1, 2.5]),
        ("\ufeffAges\r\n\r\n;ID;Age\r\n;A;1\r\n;;\r\n;B;2,5\r\nTotal;;3,5\r\n", [1, 2.5]),
        ("age\tfile\n1\tC:\\scans\\a.ply\n2.5\tscans/b.nii.gz\n", [1, 2.5]),
        ('"","name","age"\n"1","a",1\n"2","b",NA\n', [1, None]),
        ("id,age\na,2024-03-31\nb,\n", [datetime(2024, 3, 31), None]),
        ("id,age\na,Old\nb,old\na,Old\n", ["Old", "Old"]),
    ],
)
def test_tables_are_read_as_people_save_them(text, expected, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(text.encode())
    assert list(population.read_column(path, "age", ["a", "b"]).values()) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,sex\na,f\nb,m\n", "no column 'age'"),
        ("id,age\na,1\n", "no row for the subject 'b'"),
        ("id,age\na,1\nb,2\na,3\n", "lines 2 and 4 disagree"),
        ("id,age\na,1\nb,2,5\n", "line 3 has more values"),
        ("id,twin,age\na,b,1\nb,a,2\n", "two columns could hold"),
        ("id\tage\na\t1,500\nb\t2\n", "decimals or thousands"),
    ],
)
def test_a_table_that_is_unclear_is_refused(text, words, tmp_path):
    (path := tmp_path / "table.csv").write_text(text)
    with pytest.raises(FileError, match=words):
        population.read_column(path, "age", ["a", "b"])
