"""Every example in the README, the manual and examples/ runs."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from register_cli.main import app

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"```(sh|python)\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXTS = {page.name: page.read_text(encoding="utf-8") for page in PAGES}


@pytest.fixture(autouse=True)
def fresh_clone(tmp_path, monkeypatch, data):
    (tmp_path / "data").symlink_to(data)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", [name for name, text in TEXTS.items() if BLOCK.search(text)])
def test_a_page_runs_from_top_to_bottom(name):
    for language, code in BLOCK.findall(TEXTS[name]):
        if language == "python":
            exec(code, {})
            continue
        for program, *arguments in map(shlex.split, re.split(r"&&|\n", code.strip())):
            if program == "register":
                outcome = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert outcome.exit_code == 0 and "warning:" not in outcome.output, outcome.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#]+)", TEXTS[page.name])
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_flow_example_reaches_the_known_points(capsys):
    runpy.run_path(str(ROOT / "examples" / "follow_the_flow.py"))
    before, after = map(float, re.findall(r"[\d.]+", capsys.readouterr().out))
    assert after < before / 4
    assert len(list(Path().glob("starfish_*.vtk"))) == 11


def test_the_training_example_recovers_the_map():
    names = runpy.run_path(str(ROOT / "examples" / "sinkhorn_in_torch.py"))
    assert (names["model"].weight - names["true_map"]).abs().max() < 0.1
