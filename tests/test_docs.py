"""The docs' commands run, and their links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import lfir
from lfir.configuration import config_path
from lfir.training.command import Command
from tests.support import ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def follow(page):
    """Runs a page from top to bottom, apart from setting lfir up."""
    for language, code in blocks(page):
        if language == "python":
            exec(code, {})
            continue
        for line in code.splitlines():
            if line.startswith("lfir "):
                run(*shlex.split(line)[1:])
            elif not line.startswith(("make ", "pip ")):
                subprocess.run(line, shell=True, check=True)


def test_the_tutorial_and_the_readme_run():
    follow("docs/tutorial.md")
    assert "fluids <- pressure <= 95" in lfir.load("runs/tutorial").to_text()
    guided = lfir.load("runs/guideline").metrics
    assert guided["test/log_loss"] < guided["test/given_rules_log_loss"]
    assert lfir.load("runs/why").reward_rules
    follow("README.md")
    assert Path("runs/first/report.html").exists()


def test_the_extending_page_adds_a_reader_from_outside_the_package(monkeypatch):
    (_, code), (_, command) = blocks("docs/extending.md")
    Path("pooling.py").write_text(code)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    subprocess.run(command, shell=True, check=True)
    saved = yaml.safe_load(Path("runs/pooling/config.yaml").read_text())
    assert saved["model"]["trajectory_reader"]["init_args"]["hidden"] == 64
    run("explain", "--run_dir=runs/pooling", "--episode=0")
    assert "pooling" not in sys.modules


def test_the_sweeps_flags_are_accepted():
    sweep = yaml.safe_load((ROOT / "docs/sweep.yaml").read_text())
    flags = [f"--{name}={found['values'][-1]}" for name, found in sweep["parameters"].items()]
    command = Command("fit", [f"--config={config_path('blocksworld')}", *flags], None)
    assert type(command.model.generator.trajectory_reader).__name__ == "GruReader"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\(([\w/.]*)#?([\w-]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text()
        headings = [h.lower().replace(" ", "-") for h in re.findall(r"^#+ (.*)", text, re.M)]
        assert not anchor or anchor in headings, (target, anchor)
