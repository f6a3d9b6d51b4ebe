"""The one place where Ray is started."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

_STAY_LOCAL = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds to the loopback address, on Linux too.
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}


@contextmanager
def local_ray() -> Iterator[None]:
    """Run a Ray that stays on this machine, and shut it down afterwards. A Ray that is already up is used as it is.

    By default Ray listens on the outward address, and asks cloud metadata addresses which cloud it is on, even with
    usage statistics off. It asks only when `~/ray_bootstrap_config.yaml` is missing, so its own processes get a
    private home that holds one. Workers get the real home back, for the model cache.
    """
    if "ray" in sys.modules:
        if sys.modules["ray"].is_initialized():
            yield
            return
        if sys.modules["ray"]._private.ray_constants.ENABLE_RAY_CLUSTER:
            raise RuntimeError(
                "Ray was imported before local_ray(), so it would listen on the network; import it later"
            )
    os.environ.update(_STAY_LOCAL)
    # By default workers yield to Ray's housekeeping, and one thread held up stalls all of a matrix product's.
    os.environ.setdefault("RAY_worker_niceness", "0")  # noqa: SIM112
    if "RAY_AUTH_TOKEN_PATH" not in os.environ:
        # Ray would keep its token in the private home, where the workers do not look.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray

    home = str(Path.home())
    with tempfile.TemporaryDirectory(prefix="apex-ray-home-") as private:
        Path(private, "ray_bootstrap_config.yaml").write_text("{}\n")
        os.environ["HOME"] = private
        try:
            try:
                # Ray puts the current folder first on its workers' path, where a user's rewards.py would shadow ours.
                with chdir(private):
                    ray.init(
                        address="local",
                        include_dashboard=False,
                        object_store_memory=256 * 2**20,
                        runtime_env={"env_vars": {"HOME": home}},
                        logging_level=logging.ERROR,
                    )
            finally:
                os.environ["HOME"] = home
            yield
        finally:
            ray.shutdown()
