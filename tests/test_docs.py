"""The manual is true.

In a `console` block each `$ ` line is run, and the lines below it must appear in what it prints (`…` is any text).
A page's `python run` blocks are run as one script. A block marked with a path, as in `python examples/x.py`, is that
file. Everything runs in a scratch folder that has `examples/` and `bin/`.
"""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tt_opt.tools import reference
from tt_opt.tools.lit.run_lines import run_shell

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(\w*) ?(\S*)\n(.*?)^```$", page.read_text())


def sessions(page):
    for language, _, text in blocks(page):
        for entry in re.split(r"(?m)^\$ ", text)[1:] if language == "console" else ():
            command = re.match(r"(?:.*\\\n)*.*", entry)[0]
            yield command, entry[len(command) :].splitlines()


def script(page):
    return "".join(text for _, mark, text in blocks(page) if mark == "run")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "bin").mkdir()
    for command in (ROOT / "bin").iterdir():  # These use the environment of the tests, and make none of their own.
        (tmp_path / "bin" / command.name).write_text(f'#!/bin/sh\nexec {command.name} "$@"\n')
        (tmp_path / "bin" / command.name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if any(sessions(page))], ids=lambda page: page.name)
def test_commands_print_what_the_page_shows(page, scratch):
    for command, shown in sessions(page):
        done = run_shell(command, timeout=300)
        printed = " ".join((done.stdout + done.stderr).split())
        assert bool(done.returncode) == any("error:" in line.lower() for line in shown), f"{command}\n{done.stderr}"
        for line in shown:
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("…"))
            assert re.search(pattern, printed), f"{command}\ndid not print: {line}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", [page for page in PAGES if script(page)], ids=lambda page: page.name)
def test_python_runs(page, scratch):
    (scratch / "page.py").write_text(script(page))
    done = run_shell(f"'{sys.executable}' page.py", timeout=300)
    assert done.returncode == 0, done.stderr


def test_quoted_files_are_current():
    quoted = [(mark, text) for page in PAGES for _, mark, text in blocks(page) if "/" in mark]
    assert quoted
    assert [path for path, text in quoted if (ROOT / path).read_text() != text] == []


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]*)?\)", page.read_text())]
    assert [f"{page.name}: {link}" for page, link in links if "." in link and not (page.parent / link).exists()] == []


def test_generated_pages_are_current():
    stale = [name for name, text in reference.pages().items() if (ROOT / "docs" / name).read_text() != text]
    assert not stale, "run: python -m tt_opt.tools.reference docs"
