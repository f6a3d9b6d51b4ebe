"""The one place where Ray is started, or a cluster is joined."""

import logging
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from apex.core.errors import InputError, require
from apex.core.termination import on_sigterm

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_STAY_LOCAL = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds to the loopback address, on Linux too.
    "RAY_ENABLE_AUTO_CONNECT": "0",  # Or a call that comes after the shutdown would start a Ray with the defaults.
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
}
_NEEDED_AT_IMPORT = ("HF_HUB_OFFLINE", "GLOO_", "NCCL_")
_SET_UP = {"worker_process_setup_hook": "apex.core.process.collect_garbage_rarely"}
_STORE_BYTES = 256 * 2**20
_CONNECT_SECONDS = 10


@contextmanager
def local_ray() -> Iterator[None]:
    """Run a Ray that stays on this machine, and shut it down afterwards. A Ray that is already up is used as it is."""
    if _running():
        yield
        return
    with _staying_local() as private:
        import ray

        home = str(Path.home())
        try:
            with _at_home(private), on_sigterm():
                own = {"include_dashboard": False, "logging_level": logging.ERROR}
                ray.init("local", runtime_env={"env_vars": {"HOME": home}, **_SET_UP}, **own)
            yield
        finally:
            ray.shutdown()


@contextmanager
def loopback_cluster(*nodes: dict[str, Any]) -> Iterator[Any]:
    """Run a cluster of these nodes on this machine, to try `runtime.address`.

    Each node is a dictionary with `num_cpus` and the like. The value is a `ray.cluster_utils.Cluster`.
    """
    with _staying_local() as private:
        from huggingface_hub.constants import HF_HOME
        from ray.cluster_utils import Cluster

        os.environ.setdefault("HF_HOME", HF_HOME)  # Its workers keep the private home.
        cluster = Cluster(shutdown_at_exit=False)
        try:
            with _at_home(private):
                for node in nodes:
                    cluster.add_node(include_dashboard=False, object_store_memory=_STORE_BYTES, **node)
            yield cluster
        finally:
            cluster.shutdown()


@contextmanager
def joined(address: str) -> Iterator[None]:
    """Use a cluster that is already up, with its own settings. This machine must be one of its nodes."""
    if _running():
        yield
        return
    host, _, port = address.rpartition(":")
    fix = "give the HOST:PORT that `ray start --head` printed, or auto, and run this on one of its nodes"
    require(address == "auto" or (port.isdecimal() and host and "/" not in host), f"runtime.address={address}: {fix}")
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    import ray

    try:
        if address != "auto":  # Ray would go on trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        with tempfile.TemporaryDirectory() as empty, chdir(empty), on_sigterm():  # See `_at_home`.
            handed_on = {name: value for name, value in os.environ.items() if name.startswith(_NEEDED_AT_IMPORT)}
            ray.init(address, runtime_env={"env_vars": handed_on}, logging_level=logging.ERROR)
    except (OSError, OverflowError, RuntimeError, ray.exceptions.RayError) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        alone = "With no cluster, add runtime=ray to run on this machine, or choose experiment=qwen_80gb for one GPU"
        raise InputError(f"runtime.address={address}: cannot join a cluster ({reason}); {fix}. {alone}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _running() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


@contextmanager
def _staying_local() -> Iterator[str]:
    """Keep Ray off the network, and yield a private home folder for it.

    By default Ray listens on the outward address, and asks cloud metadata addresses which cloud it is on, even with
    usage statistics off. It asks only when `~/ray_bootstrap_config.yaml` is missing, so the private home has one.
    """
    if "ray" in sys.modules and sys.modules["ray"]._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise RuntimeError("Ray was imported before local_ray(), so it would listen on the network; import it later")
    os.environ.update(_STAY_LOCAL)
    # By default workers yield to Ray's housekeeping, and one thread held up stalls all of a matrix product's.
    os.environ.setdefault("RAY_worker_niceness", "0")  # noqa: SIM112
    for unused in ("RAY_enable_worker_prestart", "RAY_prestart_worker_first_driver"):
        os.environ.setdefault(unused, "0")  # Such workers lack our variables, so no actor of ours would take one.
    if "RAY_AUTH_TOKEN_PATH" not in os.environ:
        # Ray would keep its token in the private home, where the workers do not look.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with tempfile.TemporaryDirectory(prefix="apex-ray-home-") as private:
        Path(private, "ray_bootstrap_config.yaml").write_text("{}\n")
        sweeper = [sys.executable, "-P", str(Path(__file__).with_name("sweeper.py")), private]
        with subprocess.Popen(sweeper, stdin=subprocess.PIPE, cwd=os.sep, start_new_session=True):
            yield private


@contextmanager
def _at_home(private: str) -> Iterator[None]:
    """Make the private folder both the home and the current folder.

    Ray puts the current folder first on its workers' path, where a user's rewards.py would shadow ours.
    """
    home, os.environ["HOME"] = str(Path.home()), private
    try:
        with chdir(private):
            yield
    finally:
        os.environ["HOME"] = home
