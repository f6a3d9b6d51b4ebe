"""The reward function for verl. It gets each reward from `apex serve`, and needs only the standard library.

A request that keeps failing raises an error, so a reward is never 0 for that reason.
"""

import json
import os
import time
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

_WAITS = (1, 2, 4, 8, 16, 32, 60)
"""The seconds before each further try."""
_TIMEOUT = 600


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: Any,
    extra_info: dict[str, Any],
    url: str = "http://127.0.0.1:8000",
    total_steps: int | None = None,
    **_: Any,
) -> dict[str, float]:
    """Return a reply's reward as `score`, and each term's unweighted value as `reward/TERM`, or 0 if it is left out."""
    updates = extra_info.get("global_steps") or 0  # verl's rollout notes how often its weights were updated.
    body = {
        "ids": [extra_info["id"]],
        "questions": [extra_info["question"]],
        "replies": [solution_str],
        "step": int(updates) + 1 if extra_info["split"] == "train" else 0,
        "total_steps": total_steps,
        "may_be_cut": True,
    }
    (score,) = _post(url.rstrip("/").removesuffix("/score") + "/score", body)["scores"]
    return {"score": score["total"]} | {f"reward/{name}": value or 0.0 for name, value in score["terms"].items()}


def _post(url: str, body: dict[str, Any]) -> Any:
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    if token := os.environ.get("APEX_RETRIEVER_TOKEN", "").strip():
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    for wait in (0, *_WAITS):
        time.sleep(wait)
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=_TIMEOUT) as reply:
                return json.load(reply)
        except HTTPError as error:
            reason = f"status {error.code}: {error.read(1000).decode(errors='replace')}"
            if error.code not in (408, 429, 500, 502, 503, 504):
                break
        except (OSError, HTTPException) as error:
            reason = f"{error}; see that `apex serve` is running there"
    raise RuntimeError(f"{url} gave no reward ({reason})")
