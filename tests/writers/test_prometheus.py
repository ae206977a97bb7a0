import enum
import math
import sys
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tf_metrics import gauges, writers

Phase = enum.Enum("Phase", "RUNNING FINISHED")
ODD = 'a"} 1\nforged{x="\\é'


def scrape(writer):
    with urllib.request.urlopen(f"http://127.0.0.1:{writer.port}/metrics") as response:
        families = list(text_string_to_metric_families(response.read().decode()))
    samples = [sample for family in families for sample in family.samples]
    found = {(s.name, *sorted(s.labels.items())): s.value for s in samples}
    assert len(found) == len(samples)
    return found


def test_serves_the_last_row():
    with writers.PrometheusWriter(0) as writer:
        assert scrape(writer) == {}
        writer.write(1, {"gone": 1})
        writer.write(2, {"loss": math.inf, "a": {"b": 1}, "a_b": 2, "9": ODD, "h": [], "n": None})
        assert scrape(writer) == {
            ("tf_metrics_step",): 2,
            ("loss",): math.inf,
            ("a_b", ("key", "a/b")): 1,
            ("a_b", ("key", "a_b")): 2,
            ("_9", ("key", "9"), ("text", ODD)): 1,
            ("h", ("stat", "count")): 0,
        }
    with pytest.raises(OSError, match="refused"):
        scrape(writer)


def test_gauges_are_live():
    phase = gauges.EnumMetric("run/phase", ODD, {"run-name": ODD}, "phase")
    clocks = [gauges.TimeMetric("seconds", "", {"rank": rank}) for rank in (0, 1)]
    with writers.PrometheusWriter(0, gauges=[phase, *clocks]) as writer:
        phase.record(Phase.RUNNING), phase.record(Phase.FINISHED), clocks[1].record(3)
        assert scrape(writer) == {
            ("run_phase", ("phase", "RUNNING"), ("run_name", ODD)): 0,
            ("run_phase", ("phase", "FINISHED"), ("run_name", ODD)): 1,
            ("seconds", ("rank", "0")): 0,
            ("seconds", ("rank", "1")): 3,
        }
        with pytest.raises(OSError, match=f"127.0.0.1:{writer.port}"):
            writers.PrometheusWriter(writer.port)
    with pytest.raises(ValueError, match="'seconds' repeat"):
        writers.PrometheusWriter(0, gauges=clocks * 2)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    with pytest.raises(ImportError, match=r'^[^\n]*pip install ".\[prometheus\]"$'):
        writers.PrometheusWriter(0)


def test_no_row_spoils_the_scrape_or_the_targets_health():
    gauge = gauges.TimeMetric("t", "\udcff", {"file": "\udcff"})
    with writers.PrometheusWriter(0, gauges=[gauge]) as writer:
        writer.write(1, {"a": "\udcff", "up": 0})
        assert scrape(writer) == {
            ("t", ("file", r"\udcff")): 0,
            ("tf_metrics_step",): 1,
            ("a", ("text", r"\udcff")): 1,
            ("up", ("key", "up")): 0,
        }
