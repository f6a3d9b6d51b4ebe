"""`apex doctor`: what this machine and a cluster have, and what is in the way."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal

import apex
from apex.config.compose import Values
from apex.core import InputError

_OURS = "apex-searcher"
_Owners = Mapping[str, list[str]]
"""The distributions that install each package. Finding them takes a scan of all that is installed."""
_PACKAGES = ("apex", "envs", "rewards")
_ANSWER_SECONDS = 120


@dataclass(frozen=True)
class Finding:
    """The result of one check."""

    name: str
    status: Literal["ok", "absent", "problem"]
    """How it went. `absent` is for something that only some configs need."""
    detail: str


def examine(values: Values, card_gb: float | None = None) -> Iterator[Finding]:
    """Yield a finding for each check. `values` is the config that is to run, on GPUs of `card_gb` if given."""
    owners = metadata.packages_distributions()
    yield from (_names(owners), _gpus(), _java(), _vllm(owners), _rllib(owners))
    try:
        yield from _needs(values, card_gb)
    except InputError as error:
        yield Finding("memory", "absent", f"no estimate: {error}")
    try:
        yield _cluster(values)
    except InputError as error:
        yield Finding("cluster", "problem", str(error))


def _names(owners: _Owners) -> Finding:
    here, home = Path.cwd(), Path(apex.__file__).resolve().parents[1]
    for package in _PACKAGES:
        if others := sorted({name for name in owners.get(package, ()) if name.replace("_", "-") != _OURS}):
            fix = "install apex-searcher in a virtual environment of its own"
            return Finding("package names", "problem", f"{', '.join(others)} also installs `{package}`; {fix}")
    for path in (here / name for package in _PACKAGES for name in (f"{package}.py", f"{package}/__init__.py")):
        if path.is_file() and here.resolve() != home:
            effect = "shadows our package in a notebook, though not for the apex command; rename it"
            return Finding("package names", "problem", f"{path} {effect}")
    return Finding("package names", "ok", f"nothing else is named {', '.join(_PACKAGES)}")


def _gpus() -> Finding:
    import torch

    cards = [torch.cuda.get_device_properties(number) for number in range(torch.cuda.device_count())]
    if cards:
        shown = "; ".join(f"{card.name}, {card.total_memory / 2**30:.0f} GiB" for card in cards)
        return Finding("GPUs", "ok", f"{shown}; torch {torch.__version__}")
    if "GPU 0" in _output("nvidia-smi", "-L"):
        fix = "install a CUDA build that suits the driver, and look at CUDA_VISIBLE_DEVICES"
        return Finding("GPUs", "problem", f"nvidia-smi sees a GPU, and torch {torch.__version__} does not; {fix}")
    return Finding("GPUs", "absent", f"torch {torch.__version__} runs on {torch.get_num_threads()} CPU threads")


def _java() -> Finding:
    home = os.environ.get("JAVA_HOME")
    found = re.search(r'version "(\d+)', _output(str(Path(home, "bin", "java")) if home else "java", "-version"))
    if found and int(found[1]) >= 21:
        return Finding("Java", "ok", f"version {found[1]}")
    has = f"version {found[1]}" if found else "none"
    return Finding("Java", "absent", f"{has}; retriever=pyserini needs 21 or newer, on the PATH or in JAVA_HOME")


def _vllm(owners: _Owners) -> Finding:
    if not (version := _version("vllm", owners)):
        return Finding("vLLM", "absent", f"engine=vllm needs pip install '{_OURS}[vllm]'")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (0, 32):
        return Finding("vLLM", "problem", f"version {version} is too old; run pip install 'vllm>=0.32'")
    return Finding("vLLM", "ok", f"version {version}")


def _rllib(owners: _Owners) -> Finding:
    if _version("gymnasium", owners) and _version("dm_tree", owners):
        return Finding("RLlib", "ok", f"Ray {_version('ray', owners)}, Gymnasium {_version('gymnasium', owners)}")
    return Finding("RLlib", "absent", f"controller=ppo needs pip install '{_OURS}[rllib]'")


def _needs(values: Values, card_gb: float | None) -> Iterator[Finding]:
    import torch

    from apex.config.schema import validate
    from apex.models.memory import ModelSize, device_memory
    from apex.runs.estimates import Estimate
    from apex.runs.folder import RunFolder
    from apex.runs.resources import RunResources, starting_model

    config, unused = validate(values), RunFolder(Path())
    here = device_memory(torch.device("cuda")) if torch.cuda.is_available() and not config.runtime.address else 0
    card = int(card_gb * 2**30) if card_gb else here
    planner, executor = (ModelSize.named(starting_model(getattr(config, r).model, r)) for r in ("planner", "executor"))
    with ExitStack() as closing:
        request = RunResources(config, unused, unused, closing).cluster.request
    needs = Estimate(config, planner, executor, request, card or 80 * 2**30)
    phases = ", ".join(f"{size / 2**30:.0f} in {phase}" for phase, size in needs.memory().items())
    said = f"estimated for a GPU of {needs.card / 2**30:.0f} GiB: {phases}"
    fits, fix = (
        max(needs.memory().values()) <= needs.card,
        "set tuning.lora_rank=32 in each stage, or take smaller models",
    )
    yield (
        Finding("memory", "ok", said) if fits else Finding("memory", "problem" if card else "absent", f"{said}; {fix}")
    )
    folder = Path(config.out or ".").expanduser().absolute()
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.is_dir())).free
    said = f"estimated {needs.disk() / 1e9:.0f} GB at most, without the index; {free / 1e9:.0f} GB are free"
    yield (
        Finding("disk", "ok", said) if needs.disk() <= free else Finding("disk", "problem", f"{said}; give another out")
    )


def _cluster(values: Values) -> Finding:
    from apex.config.schema import validate
    from apex.runs.folder import RunFolder
    from apex.runs.resources import RunResources

    config, unused = validate(values), RunFolder(Path())
    with ExitStack() as closing:
        cluster = RunResources(config, unused, unused, closing).cluster
        cluster.check()
        import ray

        folder = Path(config.out or ".").expanduser().absolute()
        shared = next(path for path in (folder, *folder.parents) if path.is_dir()) if config.out else None
        nodes = [node for node in ray.nodes() if node["Alive"]]
        for node in nodes:
            on_it = ray.remote(num_cpus=0, label_selector={"ray.io/node-id": node["NodeID"]})(_inspector(shared))
            try:
                lack = ray.get(on_it.remote(), timeout=_ANSWER_SECONDS)
            except ray.exceptions.RayError as error:
                lack = f"runs no task ({type(error).__name__}); look at Ray's logs there"
            if lack:
                return Finding("cluster", "problem", f"the node {node['NodeManagerAddress']} {lack}")
        kind, where = cluster.connect(), config.runtime.address or "this machine"
        has = f"{len(nodes)} node{'s' * (len(nodes) > 1)} and {cluster.available()} {kind}s"
        return Finding("cluster", "ok", f"Ray on {where} has {has}; {cluster.request.describe(kind)}")


def _inspector(shared: Path | None) -> Callable[[], str]:
    """Return a function that says what a node lacks. It is pickled whole, so it runs without this package."""
    version, folder = apex.__version__, str(shared or "")

    def lack() -> str:
        import os
        from importlib import import_module

        try:
            found = import_module("apex").__version__
        except (ImportError, AttributeError):
            found = "no version"
        if found != version:
            return f"has {found} of apex-searcher; install {version} there"
        return "" if not folder or os.access(folder, os.W_OK) else f"cannot write to {folder}; mount it there"

    return lack


def _version(distribution: str, owners: _Owners) -> str:
    names = owners.get(distribution, [distribution])
    return next((found.version for name in names for found in metadata.distributions(name=name)), "")


def _output(program: str, option: str) -> str:
    if not shutil.which(program):
        return ""
    try:
        done = subprocess.run([program, option], capture_output=True, text=True, errors="replace", timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout + done.stderr
