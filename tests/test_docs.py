"""Runs the examples, and the Python in the README and the docs."""

import re

import pytest

from tests.support import events, processes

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
    links = re.findall(r"\]\(([\w./-]+\.md)[#)]", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_demo(tmp_path):
    output = processes.run(
        ROOT / "examples/demo.py", "--logdir", tmp_path / "run", "--iterations", 2
    )
    assert f"tensorboard --logdir {tmp_path}" in output
    assert [step for step, _ in events.read(tmp_path / "run")["Metrics/AverageReturn"]] == [40, 80]


def test_eager_example(tmp_path):
    processes.run(ROOT / "examples/eager.py", tmp_path)
    curve = events.read(tmp_path)["Metrics_vs_EnvironmentSteps/EpisodeReturn/p95"]
    assert [step for step, _ in curve] == [200, 400, 600, 800, 1000]
