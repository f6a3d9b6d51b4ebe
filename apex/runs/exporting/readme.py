"""An export's model card: its base models, data, reward and scores, and how to use it."""

import os
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import ModelCardData

from apex.analysis.exports import markdown
from apex.analysis.tables import Table, result_tables
from apex.runs.exporting.agent import public_name
from apex.runs.facts import facts
from apex.runs.finished import is_finished, read_results
from apex.runs.folder import RunFolder

_FACTS = ("Models", "Method", "Data", "Retriever", "Reward", "RL", "Seed", "Version")
_OPENING = """\
# A multi-hop question answering agent

It was trained with APEX-Searcher. A planner splits a question into steps, and an executor answers each step from a
corpus that you supply. Each model has a folder of its own here, which `from_pretrained` loads, and its `prompts.json`
has the prompts that it was trained with.
"""
_WHOLE = """\
## How to use it

AGENT is this folder, or its name on the hub. The corpus is a folder of documents or a file of passages. It is indexed
at its first use.

    apex ask AGENT "Who signed the lease?" data.corpus=my_docs/
    apex serve AGENT data.corpus=my_docs/
    apex eval run=AGENT data.eval=dev.jsonl

```python
import apex

episode = apex.load("AGENT", "data.corpus=my_docs/").ask("Who signed the lease?")[0]
print(episode.answer, episode.supported)
```

The agent can be wrong, and on other data its scores will differ from those below.
"""
_PARTIAL = """\
## How to use it

This folder has only some of the agent's models. Name one in the place of a run's own:

    apex eval run=RUN {role}.model=FOLDER/{role}
"""


def model_card(run: RunFolder, roles: Sequence[str], is_whole: bool, step: int | None) -> str:
    """Return the card as Markdown, with the metadata that the hub reads. A checkpoint has no scores of its own."""
    config, manifest = run.config(), run.manifest()
    bases = {role: _base_model(config[role]["model"], role) for role in ("planner", "executor")}
    on_the_hub = sorted({name for name in bases.values() if not os.path.isabs(name)})
    for role, name in bases.items():
        config[role]["model"] = public_name(name)
    for engine in (config.get(name) or {} for name in ("engine", "planner_engine")):
        engine["model"] = public_name(str(engine.get("model")))
    for section in ("retriever", "reward"):
        config[section]["_target_"] = public_name(config[section]["_target_"])
    manifest["inputs"] = [entry | {"name": public_name(entry["name"])} for entry in manifest["inputs"]]
    rows: list[tuple[str, ...]] = [
        (heading, text) for heading, text in facts(config, manifest).items() if heading in _FACTS
    ]
    rows += [("Checkpoint", f"step {step} of RL, which was not evaluated")] if step is not None else []
    scores = result_tables(read_results(run)) if step is None and is_finished(run) else []
    metadata = ModelCardData(
        base_model=on_the_hub or None, pipeline_tag="question-answering", tags=["apex-searcher", "multi-hop"]
    )
    usage = _WHOLE if is_whole else _PARTIAL.format(role=roles[0])
    tables = markdown([Table("Training", ("", "this agent"), rows), *scores])
    return "\n".join([f"---\n{metadata.to_yaml()}\n---\n", _OPENING, usage, tables])


def _base_model(name: str, role: str) -> str:
    """Return the model that training first began from, through any earlier runs that are still there."""
    seen = set()
    while os.path.isabs(name) and name not in seen:
        seen.add(name)
        runs = [run for run in map(RunFolder, (Path(name), Path(name).parent.parent)) if run.begun]
        name = runs[0].config()[role]["model"] if runs else name
    return name
