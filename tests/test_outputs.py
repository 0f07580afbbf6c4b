"""Folders of results: whole or not at all, and never at the cost of another file."""

import errno
import itertools
import json
import os
from pathlib import Path

import pytest

from register.errors import FileError
from register.outputs import RECORD, check_file, check_writable, write_folder

OLD = {"report.json": "old", "deformed.vtk": "old", "deformed_2.vtk": "old", "a/b.vtk": "old"}
NEW = {"report.json": "new", "deformed.vtk": "new", "report.html": "new", "c/b.vtk": "new"}
OWN = {"notes.txt": "mine", "figures/one.png": "mine"}


def write(folder, texts, force=True, **options):
    writers = {name: lambda path, text=text: path.write_text(text) for name, text in texts.items()}
    write_folder(folder, writers, force=force, **options)


def visible(folder):
    """What a user finds in the folder, by name."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {name: p.read_text() for name, p in files.items() if name[0] != "." and p.is_file()}


def assert_tidy(folder):
    assert [path.name for path in folder.glob(".*")] == [RECORD]
    for path in folder.rglob("*"):
        assert not path.is_symlink() and (path.is_file() or any(path.iterdir()))


def earlier(folder):
    write(folder, OLD)
    (folder / "figures").mkdir()
    for name, text in OWN.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def folder(tmp_path):
    return earlier(tmp_path / "out")


@pytest.fixture(params=[True, False], ids=["links", "no links"])
def links(request, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EPERM, "as on a memory stick")

    if not request.param:
        monkeypatch.setattr(os, "symlink", refuse)
    return request.param and os.name == "posix"


def interrupt(patch, count, how):
    """Call `how` instead of the change to the file system that has this number."""
    calls = itertools.count()

    def counted(real):
        return lambda *given, **named: how() if next(calls) == count else real(*given, **named)

    for name in "replace", "rename", "link", "symlink", "unlink", "mkdir", "rmdir":
        patch.setattr(os, name, counted(getattr(os, name)))


def test_force_replaces_the_whole_result_and_nothing_else(folder, links):
    with pytest.raises(FileError, match="--force"):
        write(folder, NEW, force=False)
    assert visible(folder) == OLD | OWN
    write(folder, NEW)
    assert visible(folder) == NEW | OWN
    assert_tidy(folder)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="kills a forked process")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_moment_leaves_one_whole_result(tmp_path, monkeypatch, links):
    for count in itertools.count():
        folder = earlier(tmp_path / str(count))
        if not (child := os.fork()):
            try:
                interrupt(monkeypatch, count, lambda: os._exit(9))
                write(folder, NEW)
            finally:
                os._exit(0)
        killed, found = os.waitpid(child, 0)[1], visible(folder)
        assert found in (OLD | OWN, NEW | OWN) or not links
        assert not {"old", "new"} <= set(found.values())
        write(folder, {"extra": "added"})
        assert visible(folder) in (each | OWN | {"extra": "added"} for each in (OLD, NEW))
        assert_tidy(folder)
        if not killed:
            break
    assert count > 20 and found == NEW | OWN


def test_ctrl_c_at_any_moment_leaves_one_whole_result_and_no_litter(tmp_path, monkeypatch, links):
    def press():
        raise KeyboardInterrupt

    for count in itertools.count():
        folder = earlier(tmp_path / str(count))
        with monkeypatch.context() as patch:
            interrupt(patch, count, press)
            try:
                write(folder, NEW)
                break
            except KeyboardInterrupt:
                assert visible(folder) in (OLD | OWN, NEW | OWN)
                assert_tidy(folder)
    assert count > 20


def test_a_full_disk_names_the_file_and_changes_nothing(folder):
    def overflow(path):
        path.write_text("ne")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    for each in folder, folder.with_name("fresh"):
        with pytest.raises(FileError, match=rf"{each.name}.report.json: .* No space left"):
            write_folder(each, {"report.json": overflow}, force=True)
    assert visible(folder) == OLD | OWN and list(folder.parent.iterdir()) == [folder]
    assert_tidy(folder)


def test_a_users_file_with_one_of_our_names_is_never_replaced(folder):
    (folder / "report.html").write_text("mine")
    with pytest.raises(FileError, match=r"report\.html: .*not our output"):
        write(folder, NEW)
    write(folder, OLD)
    assert visible(folder) == OLD | OWN | {"report.html": "mine"}


def test_a_file_that_was_edited_is_not_cleared_away(folder):
    (folder / "deformed_2.vtk").write_text("mine")
    write(folder, NEW)
    assert visible(folder) == NEW | OWN | {"deformed_2.vtk": "mine"}


def test_files_added_to_a_result_go_with_it(folder):
    write(folder, {"page.html": "added"}, force=False)
    assert visible(folder) == OLD | OWN | {"page.html": "added"}
    write(folder, NEW)
    assert visible(folder) == NEW | OWN


@pytest.mark.parametrize("name", ["deformed.vtk", "deformed_2.vtk"])
def test_an_input_is_neither_replaced_nor_cleared_away(folder, name):
    with pytest.raises(FileError, match=f"{name}: is an input"):
        write(folder, NEW, inputs=[folder / "a" / ".." / name])
    assert visible(folder) == OLD | OWN


def test_a_record_has_no_say_outside_its_folder(folder):
    record = json.loads((folder / RECORD).read_text())
    (outside := folder.with_name("outside")).write_text("old")
    record["sha256"] |= dict.fromkeys(["../outside", str(outside)], record["sha256"]["a/b.vtk"])
    (folder / RECORD).write_text(json.dumps(record))
    write(folder, NEW)
    assert outside.read_text() == "old"


def test_the_working_folder_can_be_the_output(folder, monkeypatch):
    monkeypatch.chdir(folder)
    write(".", NEW)
    assert visible(Path()) == NEW | OWN


def test_impossible_destinations_are_found_beforehand(folder):
    (folder / "nowhere").symlink_to("absent")
    for name in "notes.txt/out", "x" * 300, "nowhere":
        with pytest.raises(FileError, match="cannot be"):
            check_writable([folder / name / "report.json"], force=True)
    with pytest.raises(FileError, match="no folder"):
        check_file(folder / "absent" / "moved.vtk", force=True)
    check_writable([folder / "deep" / "down" / "report.json"], force=False)
    assert not (folder / "deep").exists()
