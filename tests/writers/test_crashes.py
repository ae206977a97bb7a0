"""What is left on disk when a real process ends badly."""

import json
import signal

from tests.support import events, processes

TRAIN = """
    import os, sys
    import tensorflow as tf
    from tf_metrics import MetricsLogger, writers

    run, last = map(int, sys.argv[1:])
    logger = MetricsLogger(root=True)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(logger=logger), "checkpoints", 1)
    manager.restore_or_initialize()
    if run == 1:
        with tf.summary.create_file_writer("logs").as_default():
            tf.summary.scalar("other_axis", 1, step=10**6)
            tf.summary.flush()
    writer = writers.MultiWriter([writers.TensorBoardWriter("logs"), writers.JsonlWriter("rows")])
    while logger.peek("step", 0) < last:
        logger.log_value("step", 10, reduce="lifetime_sum")
        step = logger.peek("step")
        writer.write(step, {"run": run, "rare": run} if step % 20 == 0 else {"run": run})
        if step == 100:
            manager.save()
    if run == 1:
        writer.flush()
        os.kill(os.getpid(), 9)
"""


def test_killed_at_150_and_resumed_from_100(tmp_path):
    processes.script(TRAIN, 1, 150, cwd=tmp_path, status=-signal.SIGKILL)
    processes.script(TRAIN, 2, 130, cwd=tmp_path)  # It ends without close().

    steps = [json.loads(line)["step"] for line in (tmp_path / "rows").read_text().splitlines()]
    assert steps == [*range(10, 160, 10), 110, 120, 130]
    curve = [(step, 1 if step <= 100 else 2) for step in range(10, 140, 10)]
    wanted = {"run": curve, "rare": curve[1::2], "other_axis": [(10**6, 1)]}
    assert events.read(tmp_path / "logs") == wanted
    with events.tensorboard(tmp_path / "logs") as fetch:
        for tag, points in wanted.items():
            shown = fetch(
                "plugin/scalars/scalars", lambda p, n=points[-1][1]: p[-1][2] == n, run=".", tag=tag
            )
            assert [(step, value) for _, step, value in shown] == points


def test_a_full_disk_is_named_and_survived(tmp_path):
    code = """
        import resource
        from tf_metrics import writers

        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        for writer in (writers.JsonlWriter("rows"), writers.TensorBoardWriter("logs")):
            writer.write(0, {"x": 0})
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, unlimited[1]))
            try:
                writer.write(1, {"x": 1, "long": "x" * 1000})
            except OSError as error:
                print(error.filename)
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
            writer.write(2, {"x": 2})
    """
    assert processes.script(code, cwd=tmp_path).split() == ["rows", "logs"]
    assert [json.loads(line)["x"] for line in (tmp_path / "rows").read_text().splitlines()] == [
        0,
        2,
    ]
    assert {(0, 0), (2, 2)} <= set(events.read(tmp_path / "logs")["x"])
