"""What users install is whole, and runs away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import synthetic as make

ROOT = Path(__file__).parents[1]
PACKAGES = {"register": "register", "cli": "register_cli"}
IN_GIT = (ROOT / ".git").exists() and shutil.which("git")
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]

# Runs the installed script, and says where each of the project's modules came from.
LAUNCH = """
import atexit, json, pathlib, runpy, sys

@atexit.register
def record():
    files = [m.__file__ for name, m in sys.modules.items() if name.startswith("register")]
    pathlib.Path("modules.json").write_text(json.dumps(files))

del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the tracked files, since stale build output could hide a missing one."""
    copy = tmp_path_factory.mktemp("checkout")
    if IN_GIT:
        files = [ROOT / name for name in run("git", "ls-files", "-z", cwd=ROOT).split("\0")]
    else:
        files = [*ROOT.iterdir(), *(file for p in PACKAGES for file in (ROOT / p).rglob("*"))]
    for file in filter(Path.is_file, files):
        (copy / file.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy / file.relative_to(ROOT))
    return copy


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, checkout)
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_holds_every_module_and_nothing_else(checkout, wheel):
    expected = {
        Path(package, file.relative_to(checkout / folder)).as_posix()
        for folder, package in PACKAGES.items()
        for suffix in ("py", "css", "html", "js")
        for file in (checkout / folder).rglob(f"*.{suffix}")
    }
    with zipfile.ZipFile(wheel) as archive:
        found = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert found == expected | {"register/py.typed"}


@pytest.mark.skipif(sys.platform == "win32", reason="scripts are executables there")
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_fits_from_another_folder(origin, request, tmp_path):
    if origin == "git" and not IN_GIT:
        pytest.skip("the checkout is not a git repository")
    package = request.getfixturevalue("wheel") if origin == "wheel" else f"git+{ROOT.as_uri()}"
    site = tmp_path / "site"
    run(*PIP, "install", "--no-deps", "--target", site, package)
    command = [sys.executable, "-c", LAUNCH, site / "bin" / "register", *make.paths("curve")]
    run(*command, "-o", "out", cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})

    modules = json.loads((tmp_path / "modules.json").read_text())
    assert modules and all(Path(file).is_relative_to(site) for file in modules)
    distance = json.loads((tmp_path / "out" / "report.json").read_text())["distance"]
    assert distance["after"]["mean"] < 0.02 * distance["before"]["mean"]
