import csv
import json
import math
import shlex
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from tests.support import events, processes
from tf_metrics import cli, writers
from tf_metrics.cli._commands import commands
from tf_metrics.compare import confidence_interval, iqm, read_scalars


def log(path, values, tag="return", stride=10):
    with writers.JsonlWriter(f"{path}/log.jsonl") as writer:
        for index, value in enumerate(values):
            writer.write(index * stride, {tag: value})


def run(line, status=0):
    result = CliRunner().invoke(commands, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def data(line):
    return json.loads(run(f"{line} --json").stdout, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def groups(tmp_path, monkeypatch):
    """Ten seeds each: `a` ends at 0 to 9, and `b` at 20 to 29."""
    monkeypatch.chdir(tmp_path)
    for seed in range(10):
        log(f"a/{seed}", [0, 50, seed]), log(f"b/{seed}", [0, 10, 20 + seed])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.jsonl")}
    yield
    assert {path: path.read_bytes() for path in before} == before


def test_summary():
    assert run("summary a --runs '[23]'").stdout.splitlines() == [
        "run  tag     last  lowest  highest  count  last step",
        "2    return     2       0       50      3         20",
        "3    return     3       0       50      3         20",
    ]
    log("c", [3, math.nan, 1, math.nan], "\x1b[2Jloss")
    (row,) = data("summary c --lower-is-better")["rows"]
    assert [row[key] for key in ("last", "lowest", "highest", "best")] == ["NaN", 1, 3, 1]
    assert r"\x1b[2Jloss" in run("summary c").stdout


def test_compare():
    found = data("compare a b --tag return")
    scores = np.arange(20.0, 30)
    group = found["groups"][1]
    assert (group["name"], group["runs"], group["estimate"]) == ("b", 10, iqm(scores))
    assert (group["low"], group["high"]) == confidence_interval(scores)
    (verdict,) = found["comparisons"]
    assert (verdict["probability_of_improvement"], verdict["verdict"]) == (1, "better")
    assert "b is better than a" in run("compare a b --tag return").stdout


@pytest.mark.parametrize(
    ("options", "estimates", "verdict"),
    [
        ("--lower-is-better", [4.5, 24.5], "worse"),
        ("--step 5", [25, 5], "worse"),
        ("--last 2 --statistic median", [27.25, 17.25], "worse"),
        ("--step 0", [0, 0], "no clear difference"),
        ("--runs '[012]'", [1, 21], "too few runs"),
    ],
)
def test_compare_options(options, estimates, verdict):
    found = data(f"compare a b --tag return --reps 1000 {options}")
    assert [group["estimate"] for group in found["groups"]] == estimates
    assert found["comparisons"][0]["verdict"] == verdict


def test_what_makes_a_comparison_unfair_is_said_once():
    log("c/0", [1, 2]), log("c/1", [1, 2, 3]), log("c/2", [1], "other")
    said = run("compare a c --tag return").stderr.splitlines()
    assert len(said) == 3
    assert "1 of 3 runs lack the tag" in said[0]
    assert "fewer than 10 runs" in said[2]
    assert "pass --step 10" in said[1]


def test_last_points_that_span_unlike_stretches_are_warned_of():
    for seed in range(10):
        log(f"c/{seed}", range(21), stride=1)
    assert "spans 1 steps in c and 10 in a" in run("compare a c --tag return --last 2").stderr
    assert not run("compare a b --tag return --last 2").stderr


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("", "final score"),
        ("--step 5", "score at step 5"),
        ("--last 2 --step 15", "mean of 2 points to step 15"),
    ],
)
def test_the_score_is_called_what_it_is(options, name, tmp_path):
    log("b/long", [0, 1, 2, 3])
    assert f"return: {name}, " in run(f"compare a b --tag return --plot f.svg {options}").stdout
    drawn = (tmp_path / "f.svg").read_text()
    assert all(text in drawn for text in (name.capitalize(), "a (n = 10)", "b (n = 1 to 11)"))


def test_a_figure_keeps_users_text_as_text(tmp_path):
    for name in ("_x", "$y$"):
        log(f"{name}/0", [1, 2], r"$\bad{$ <b>"), log(f"{name}/1", [2, 4], r"$\bad{$ <b>")
    for ending in ("svg", "pdf", "png"):
        run(rf"compare _x '$y$' --tag '$\bad{{$ <b>' --plot out/figure.{ending}")
    drawn = (tmp_path / "out/figure.svg").read_text()
    assert all(text in drawn for text in (r"$\bad{$ &lt;b&gt;", "_x (n = 2)", "$y$ (n = 2)"))
    assert b"Type3" not in (tmp_path / "out/figure.pdf").read_bytes()


def test_aggregate_is_a_band_in_a_real_tensorboard():
    log("b/late", [100, 100], stride=30)
    run("aggregate b --out b/all --statistic median")
    assert len(data("aggregate b --out b/all")["tags"][0]["runs"]) == 11
    found = {tag: curve.values.tolist() for tag, curve in read_scalars("b/all").items()}
    assert found["num_runs/return"] == [11, 11, 11, 1]
    assert found["return"] == pytest.approx([100 / 11, 200 / 11, 345 / 11, 100])
    wanted = confidence_interval([*range(20, 30), 100], np.mean, reps=2000)
    low, high = found["interval_low/return"], found["interval_high/return"]
    assert (low[2], high[2]) == pytest.approx(wanted)
    with events.tensorboard("b/all") as fetch:
        (chart,) = fetch("plugin/custom_scalars/layout")["category"][0]["chart"]
        (series,) = chart["margin"]["series"]
        shown = fetch("plugin/scalars/scalars", run=".", tag=series["lower"])
    assert [value for _, _, value in shown] == pytest.approx(low)


def test_a_tag_with_parentheses_gets_a_line_that_tensorboard_draws():
    log("c/0", [1, 2], "time (s)")
    run("aggregate c --out all")
    found = read_scalars("all")
    assert found["time (s)"].values.tolist() == found["time [s]"].values.tolist() == [1, 2]
    log("c/0", [1], "time [s]")
    assert "clashes" in run("aggregate c --out all", 1).stderr


def test_a_diverged_seed_is_pointed_out():
    log("a/diverged", [0, math.nan, math.nan])
    assert "1 of 11 runs have NaN" in run("aggregate a --out all").stderr
    assert read_scalars("all")["num_runs/return"].values.tolist() == [11, 10, 10]
    assert "a/diverged ends in NaN" in run("compare a b --tag return", 1).stderr


def test_train_and_eval_runs_are_not_taken_for_seeds():
    for seed in range(3):
        log(f"c/{seed}/train", [1]), log(f"c/{seed}/eval", [5])
    assert "--runs '*eval*'" in run("compare c --tag return", 1).stderr
    assert data("compare c --tag return --runs '*eval*'")["groups"][0]["estimate"] == 5
    assert "several kinds" in run("aggregate . --out all", 1).stderr


@pytest.mark.parametrize(
    ("names", "twins"),
    [
        ("s0 s0_resumed s1", "'s0' and 's0_resumed'"),
        ("lr1_seed0 lr1_seed1 lr2_seed0 lr2_seed1", "'lr1_seed0' and 'lr2_seed0'"),
        ("0/try1 0/try2 1/try1", "'0/try1' and '1/try1'"),
        ("s1_run0 s1_run1 s1_run2", None),
        ("seed0/eval seed1/eval seed10/eval", None),
        ("steps100_a steps100_b steps200_a", None),
    ],
)
def test_two_logs_of_one_seed_are_not_taken_for_two_seeds(names, twins):
    for name in names.split():
        log(f"c/{name}", [1])
    said = run("compare c --tag return", 1 if twins else 0).stderr
    assert twins in said if twins else "seeds" not in said
    assert data("compare c --tag return --runs '*'")["groups"][0]["runs"] == len(names.split())


def test_export(tmp_path):
    for index, tag in enumerate(["=1+1", " @x", 'a,"b"\nc', "-é"]):
        log(f"c/+{index}", [-1.5], tag)
    assert data("export c --out out/c.csv")["rows"] == 4
    with (tmp_path / "out/c.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["tag"] for row in rows] == ["'=1+1", "' @x", 'a,"b"\nc', "'-é"]
    assert [rows[0][key] for key in ("run", "step", "value")] == ["'+0", "0", "-1.5"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("summary empty", "empty holds no event files"),
        ("summary absent", "absent: No such file"),
        ("summary a --runs x", "names such as '0'"),
        ("compare a b --tag retrun", "The nearest is 'return'"),
        ("compare a a --tag return", "a is given twice"),
        ("compare a b --tag return --step 99", "a/0 runs from step 0 to 20"),
        ("compare a b --tag return --last 4", "a/0 has 3 points"),
        ("compare a b --tag return --plot a/0/log.jsonl", "a figure's ending"),
        ("aggregate a --out a/0", "already holds a run"),
        ("export a --out a/0/log.jsonl", "a log"),
        ("export a --out empty", "empty: Is a directory"),
    ],
)
def test_a_mistake_gets_one_line(line, message, tmp_path):
    (tmp_path / "empty").mkdir()
    result = run(line, 1)
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert message in result.stderr


def test_help_and_jsonl_load_nothing_heavy():
    code = """
        import atexit, sys
        from tf_metrics.cli import main
        atexit.register(lambda: print(sorted({"numpy", "tensorflow"} & set(sys.modules))))
        main()
    """
    assert processes.script(code, "compare", "--help").endswith("[]\n")
    assert processes.script(code, "summary", "a").endswith("['numpy']\n")


def test_without_the_extra_one_line_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "click", None)
    with pytest.raises(SystemExit, match=r'needs click.* "\.\[cli\]"$'):
        cli.main()
