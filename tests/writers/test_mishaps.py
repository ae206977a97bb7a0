"""A mishap costs no other row."""

import contextlib
import os
import random
import signal

import pytest

from tests.support import processes
from tf_metrics import compare, writers


@pytest.fixture(params=["tensorboard", "jsonl"])
def writer(request, tmp_path):
    is_jsonl = request.param == "jsonl"
    make = writers.JsonlWriter if is_jsonl else writers.TensorBoardWriter
    with make(tmp_path / "log.jsonl" if is_jsonl else tmp_path) as opened:
        yield opened


def replace(path):
    copy = path.with_name("copy")
    copy.write_bytes(path.read_bytes())
    copy.replace(path)


@pytest.mark.parametrize(
    ("harm", "message", "wanted"),
    [(replace, "replaced", [0, 1, 2]), (lambda path: os.truncate(path, 0), "cut short", [1, 2])],
)
def test_rows_go_on_after_harm_to_the_file(harm, message, wanted, writer, tmp_path):
    writer.write(0, {"x": 0})
    harm(*tmp_path.iterdir())
    with pytest.warns(UserWarning, match=message) as caught:
        writer.write(1, {"x": 1}), writer.write(2, {"x": 2})
    assert len(caught) == 1
    assert compare.read_scalars(tmp_path)["x"].steps.tolist() == wanted


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_interrupt_costs_at_most_its_row(writer, tmp_path):
    delays, written, step = random.Random(0), [], 0
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    timer = signal.getitimer(signal.ITIMER_REAL)
    try:
        for _ in range(200):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delays.uniform(1e-5, 1e-3))
                while True:
                    step += 1
                    writer.write(step, {"x": step, "y": step})
                    written.append(step)
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, before)
    writer.write(step + 1, {"x": 0, "y": 0})
    found = compare.read_scalars(tmp_path)
    assert found["x"].steps.tolist() == found["y"].steps.tolist()
    assert {*written, step + 1} <= set(found["x"].steps.tolist())
    assert len(list(tmp_path.iterdir())) == 1


def test_a_fork_and_a_full_disk(tmp_path):
    code = """
        import contextlib, os, resource, threading
        from tf_metrics import writers

        both = [writers.TensorBoardWriter("board"), writers.JsonlWriter("rows.jsonl")]
        holder = threading.Thread(target=both[0]._lock.acquire)
        holder.start(), holder.join()
        child = os.fork()
        if child:
            both[0]._lock = threading.RLock()
        for step in range(100):
            for writer in both:
                writer.write(step, {f"{child}/{index}": step for index in range(200)})
        if not child:
            both[0].close()
            os._exit(0)
        os.wait()

        writer = writers.TensorBoardWriter("full")
        writer.write(0, {"x": 0})
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        for limit in (200, 0):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, unlimited[1]))
            for step in range(1, 20):
                with contextlib.suppress(OSError):
                    writer.write(step, {"x": step, "long": "x" * 1000})
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        print(len(os.listdir("full")))
        writer.write(20, {"x": 20})
    """
    assert processes.script(code, cwd=tmp_path).split() == ["1"]
    assert compare.read_scalars(tmp_path / "full")["x"].steps.tolist() == [0, 20]
    for name in ("board", "rows.jsonl"):
        curves = compare.read_scalars(tmp_path / name).values()
        assert [len(curve.steps) for curve in curves] == [100] * 400
