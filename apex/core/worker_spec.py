"""Where a worker process runs, and what it takes along from the command that started it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

RESTARTING = {"max_restarts": -1, "max_task_retries": 3}
"""Ray's options for an actor that holds only what it can build again."""
_HANDED_ON = ("APEX_", "HF_TOKEN")


@dataclass(frozen=True)
class WorkerSpec:
    threads: int
    options: Mapping[str, Any] = field(default_factory=dict)
    """For Ray: the resources that it takes, and from which bundle."""
    folder: str = field(default_factory=os.getcwd)
    variables: Mapping[str, str] = field(
        default_factory=lambda: {name: value for name, value in os.environ.items() if name.startswith(_HANDED_ON)},
        repr=False,
    )
