"""Runs the examples, and the Python in the README and the docs."""

import re
import runpy
import shlex

import pytest
from click.testing import CliRunner

from tests.support import events, processes
from tf_metrics.cli._commands import commands

ROOT = processes.ROOT
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.parametrize("page", filter(code_of, PAGES), ids=lambda page: page.name)
def test_a_page_prints_what_its_comments_say(page, tmp_path):
    code = code_of(page)
    promised = re.findall(r"^ *print\(.*\)  # (.*)$", code, re.M)
    printed = iter(processes.script(code, cwd=tmp_path).splitlines())
    assert promised
    assert [line for line in promised if line not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages(page):
    for link, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / link if link else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_the_commands_of_the_comparison_page(tmp_path, monkeypatch):
    """The figures depend on NumPy's version, so only the words are held to the page."""
    monkeypatch.chdir(tmp_path)

    def words(text):
        return re.findall(r"[A-Za-z_]{2,}", text)

    text = (ROOT / "docs/compare.md").read_text()
    sessions = re.findall(r"^\$ (.*)\n((?:[^$`].*\n|\n)*)", text, re.M)
    assert len(sessions) == text.count("\n$ ")
    for line, promised in sessions:
        program, *args = shlex.split(line)
        if program == "python":
            processes.run(ROOT / args[0])
            continue
        result = CliRunner().invoke(commands, args, catch_exceptions=False)
        assert result.exit_code == 0
        assert words(result.stdout) == words(promised) or not promised


def test_the_api_reference_is_that_of_the_docstrings(capsys):
    runpy.run_path(str(ROOT / "docs/make_api.py"), run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs/api.md").read_text("utf-8")


def test_the_demo_resumes(tmp_path):
    for iterations in (1, 2):
        args = "--logdir", tmp_path / "run", "--iterations", iterations
        output = processes.run(ROOT / "examples/demo.py", *args)
    assert f"tensorboard --logdir {tmp_path}" in output
    (first, _), (second, _) = events.read(tmp_path / "run")["loss"]
    assert 400 <= first <= second - 400


def test_session_example(tmp_path):
    output = processes.run(
        ROOT / "examples/session.py", "--logdir", tmp_path / "run", "--iterations", 2
    )
    assert f"tensorboard --logdir {tmp_path}" in output
    assert [step for step, _ in events.read(tmp_path / "run")["Metrics/AverageReturn"]] == [40, 80]


def test_eager_example(tmp_path):
    processes.run(ROOT / "examples/eager.py", tmp_path)
    curve = events.read(tmp_path)["Metrics_vs_EnvironmentSteps/EpisodeReturn/p95"]
    assert [step for step, _ in curve] == [200, 400, 600, 800, 1000]
