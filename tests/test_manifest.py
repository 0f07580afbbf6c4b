"""Manifests, the names of a batch's folders, and its tables."""

import csv
from pathlib import Path

import pytest

from register.errors import FileError, OptionError
from register.population.jobs import Job, check_names, names_for, onto_each
from register.population.manifest import read_manifest
from register.population.tables import write_table

CLEAN = "source,target,age\na.vtk,scans/b.vtk,31\na.vtk,scans/c d.vtk,45\n"


def jobs_in(folder, text):
    (folder / "pairs.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_manifest(folder / "pairs.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("source,target", "SOURCE,Target"),
        "Our study; source, and target\n,,\n" + CLEAN.replace("\n", ",,\n\n") + "# done, at last\n",
        'age,target,source\n"31","scans/b.vtk",a.vtk\nage,target,source\n45,scans/c d.vtk,a.vtk',
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, text):
    assert jobs_in(tmp_path, text) == [
        Job("b", tmp_path / "a.vtk", tmp_path / "scans/b.vtk", notes={"age": "31"}),
        Job("c d", tmp_path / "a.vtk", tmp_path / "scans/c d.vtk", notes={"age": "45"}),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.vtk,b.vtk\n", "needs a header"),
        ("source,target\n", "no pairs"),
        ("source,target\na.vtk,b.vtk\na.vtk\n", "line 3 has no target"),
        ("source,target\na.vtk,seg.nii:3,5\n", "line 2 has 3 values"),
        ("source,target,Target\na,b,c\n", "two columns are named 'target'"),
        ("source,target,source landmarks\na,b,c\n", "line 2 has no target_landmarks"),
        (CLEAN.encode("utf-16"), "save the table as CSV UTF-8"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(FileError, match=f"pairs.csv: .*{message}"):
        jobs_in(tmp_path, text)


def test_a_manifest_names_pairs_apart(tmp_path):
    jobs = jobs_in(tmp_path, "name,source,target\n,a.ply,t.ply\n,b.ply,t.ply\n,a.ply,u.ply\n#1,a,u")
    assert [job.name for job in jobs] == ["a_to_t", "b_to_t", "u", "#1"]


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("a/hip.vtk b/knee.nii.gz lh.white", "hip knee lh.white"),
        ("s/1/mesh/hip.vtk s/2/mesh/hip.vtk s/knee.vtk", "1_hip 2_hip knee"),
        ("a/hip.vtk b/HIP.vtk", "a_hip b_HIP"),
        ("hip.vtk old/hip.vtk", "hip old_hip"),
        ("hip.vtk hip.ply", "hip_vtk hip_ply"),
        ("seg.nii.gz:17 seg.nii.gz:3,5", "seg_17 seg_3_5"),
    ],
)
def test_files_with_one_stem_get_folders_of_their_own(paths, names):
    paths = list(map(Path, paths.split()))
    assert names_for(paths) == names.split()
    assert names_for(paths[::-1]) == names.split()[::-1]


def test_a_folder_stands_for_its_shapes_and_a_repeated_file_counts_once(tmp_path):
    for name in ("b.ply", "a.VTK", "._a.vtk", "notes.docx", "ages.csv", "a.mrk.json"):
        (tmp_path / name).touch()
    jobs = onto_each("source.vtk", [tmp_path, tmp_path / "b.ply"])
    assert [job.name for job in jobs] == ["a", "b"]
    for name in ("b.ply", "a.VTK", "a.mrk.json"):
        (tmp_path / name).unlink()
    assert [job.name for job in onto_each("source.vtk", [tmp_path])] == ["ages"]


@pytest.mark.parametrize("names", [["../up"], [".."], ["/root"], ["a", "A"], ["Summary.csv"]])
def test_names_cannot_leave_the_folder_or_collide(names):
    with pytest.raises(OptionError):
        check_names(names, ["summary.csv"])


def test_a_table_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    write_table(tmp_path / "t.csv", ["=a", "b"], [["-1+1", -0.1], ["-3", None], ["x\r=1", "@é"]])
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["'=a", "b"], ["'-1+1", "-0.1"], ["-3", ""], ["x\r=1", "'@é"]]
