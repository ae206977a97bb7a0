"""Reading event files in a fresh process, imports included, beside TensorBoard's Rust reader."""

import os
import re
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
import numpy as np
import tensorboard_data_server
from tensorboard.compat.proto import event_pb2

from tf_metrics._engine import backend

MILLION, ROUNDS, MEGABYTES = 10**6, 5, 150
TAGS = [f"train/value{index}" for index in range(10)]
READ = "import sys; from tf_metrics.compare import read_scalars; found = read_scalars(sys.argv[1])"
# Linux only. The peak that `wait4` reports would count this process's memory at the fork too.
PEAK = "; print(open('/proc/self/status').read())"
SAVE = "; import numpy; numpy.save(sys.argv[2], [curve[:2] for curve in found.values()])"


def numbers(count):
    return np.random.default_rng(0).random(count, np.float32)


def framed(part):
    return part + struct.pack("<I", backend.checksum(part))


def write(folder, count, tensors):
    """One event a point, as `tf.summary.scalar` writes them: TF2's tensors, or TF1's floats."""
    event = event_pb2.Event()
    value = event.summary.value.add()
    if tensors:
        value.metadata.plugin_data.plugin_name, value.tensor.dtype = "scalars", 1
        value.tensor.tensor_shape.SetInParent()
    with open(f"{folder}/events.out.tfevents.1", "wb") as file:
        for index, number in enumerate(numbers(count)):
            event.step, event.wall_time, value.tag = index // 10, index + 1, TAGS[index % 10]
            if tensors:
                value.tensor.tensor_content = number.tobytes()
            else:
                value.simple_value = number
            content = event.SerializeToString()
            file.write(framed(struct.pack("<Q", len(content))) + framed(content))


def python(*arguments, pure="0"):
    environment = {**os.environ, "TF_METRICS_PURE": pure}
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


def megabytes(code, folder):
    return int(re.search(r"VmHWM:\s*(\d+)", python("-c", code + PEAK, folder))[1]) * 1024 / 1e6


def rust(folder):
    """The seconds from its start to the end of its first load."""
    options = "--host 127.0.0.1 --port 0 --reload once --samples-per-plugin scalars=all --checksum"
    command = [tensorboard_data_server.server_binary(), "--logdir", folder, *options.split()]
    start = time.perf_counter()
    with subprocess.Popen(
        [*command, "--verbose"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            for line in server.stderr:
                assert " WARN " not in line and " ERROR " not in line, line
                if "Finished load cycle" in line:
                    return time.perf_counter() - start
        finally:
            server.terminate()
    raise RuntimeError("The Rust reader ended before it had loaded the folder.")


def check(folder, count, pure="0"):
    with tempfile.TemporaryDirectory() as scratch:
        python("-c", READ + SAVE, folder, saved := Path(scratch, "found.npy"), pure=pure)
        steps, values = np.load(saved).transpose(1, 2, 0).reshape(2, -1)
    np.testing.assert_array_equal(steps, np.arange(count) // 10)
    np.testing.assert_array_equal(values, numbers(count))


def reading(name, tensors):
    with tempfile.TemporaryDirectory() as folder:
        write(folder, MILLION, tensors)
        check(folder, MILLION), check(folder, MILLION, pure="1")
        peer = []
        ours, summary, _ = harness.best_of(
            lambda: python("-c", READ, folder),
            lambda: python("-m", "tf_metrics.cli", "summary", folder),
            lambda: peer.append(rust(folder)),
            rounds=ROUNDS,
        )
        (pure,) = harness.best_of(lambda: python("-c", READ, folder, pure="1"), rounds=2)
        harness.row(f"Reading a million points, {name}", ours, min(peer), 2)
        harness.row(f"`tf-metrics summary` of them, {name}", summary, min(peer))
        harness.row(f"Reading them without the kernel, {name}", pure, min(peer))
        peak = megabytes(READ, folder)
        print(f"Peak memory, {name}: {peak:.0f} MB" + " MISSED" * (peak >= MEGABYTES))


def linearity():
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as folder:
        write(small, MILLION, tensors=True)
        write(folder, 10 * MILLION, tensors=True)
        check(folder, 10 * MILLION)
        million, seconds, start = harness.best_of(
            lambda: python("-c", READ, small),
            lambda: python("-c", READ, folder),
            lambda: python("-c", "import tf_metrics.compare"),
            rounds=ROUNDS,
        )
        one_tag = READ.replace("argv[1]", f"argv[1], tags={TAGS[:1]}")
        peaks = megabytes(READ, folder), megabytes(one_tag, folder)
    print(
        f"Ten million points: {harness.duration(seconds)}, {seconds / million:.1f} times as long "
        f"as one million, or {(seconds - start) / (million - start):.1f} times without the start "
        f"of {harness.duration(start)}. {peaks[0]:.0f} MB, or {peaks[1]:.0f} MB for one tag of ten."
    )


with tempfile.TemporaryDirectory() as cache:
    # Imports are timed with their bytecode at hand, as after `pip install`.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = cache
    reading("TF1", tensors=False)
    reading("TF2", tensors=True)
    linearity()
