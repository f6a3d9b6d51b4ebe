"""The settings that a worker process takes from the driver."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

RESTARTING = {"max_restarts": -1, "max_task_retries": 3}
"""Ray's options for an actor that holds only what it can build again."""
_INHERITED = ("APEX_", "HF_TOKEN")


@dataclass(frozen=True)
class WorkerSpec:
    """A worker's threads and Ray resources, with the driver's working folder and environment variables."""

    threads: int
    options: Mapping[str, Any] = field(default_factory=dict)
    """Ray's actor options: the resources that the worker takes, and from which bundle."""
    folder: str = field(default_factory=os.getcwd)
    variables: Mapping[str, str] = field(
        default_factory=lambda: {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)},
        repr=False,
    )
