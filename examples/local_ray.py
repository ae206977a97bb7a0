"""Starts a Ray that stays on this machine. By default, Ray looks for a network and a cloud."""

import contextlib
import os
import tempfile
from pathlib import Path


@contextlib.contextmanager
def started(**options):
    """Yields the `ray` module. Enter this before anything has imported Ray."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        os.environ.update(
            HOME=home, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"
        )
        import ray

        ray.init(
            address="local", include_dashboard=False, object_store_memory=200 * 2**20, **options
        )
        try:
            yield ray
        finally:
            ray.shutdown()
