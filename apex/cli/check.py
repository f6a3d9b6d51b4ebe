"""Read data files, and report what they hold and what is amiss.

apex check train.csv dev.csv --corpus passages.jsonl
apex check questions/ 'more/*.json'                    a folder or a glob of files is one data set
apex check data=mine                                   the files of a data config, with its mapping of fields
apex check mine.json data.fields.question=query.text data.fields.answer=label
"""

import json
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from apex.cli.options import add_config_dir, add_encoding, encoding_override


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex check`."""
    parser.add_argument("files", nargs="*", metavar="FILE", help="questions or passages; or overrides, as KEY=VALUE")
    parser.add_argument("--corpus", metavar="FILE", help="look for the gold passages here (default: the files' own)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_encoding(parser)
    add_config_dir(parser)


def run(options: Namespace) -> None:
    """Read the files, and print what they hold."""
    from apex.runs.commands.check import check

    overrides = [text for text in options.files if re.match(r"[+~]*[\w.@]+=", text) and not Path(text).exists()]
    sources = [text for text in options.files if text not in overrides]
    found = check(sources, options.corpus, [*overrides, *encoding_override(options)], options.config_dir)
    print(json.dumps(found) if options.json else "\n\n".join(map(_described, found["files"])))


def _counts(counts: dict[str, int]) -> str:
    """List the counts. A long list is shown by its two ends, since a typo is among the rarest values."""
    shown = [f"{name[:40]} ({count:,})" for name, count in counts.items()]
    return ", ".join(shown if len(shown) <= 16 else [*shown[:8], f"{len(shown) - 16:,} more", *shown[-8:]])


def _described(file: dict[str, Any]) -> str:
    rows = [("layout", file["layout"]), ("passages", f"{file['passages']:,}")]
    if first := file["first"]:
        labelled = f", {file['model_labelled']:,} of them model-labelled" if file["model_labelled"] else ""
        usable = [f"{name} ({count:,})" for name, count in file["reward_terms"].items() if count]
        rows[1:1] = [
            ("questions", f"{file['questions']:,}"),
            ("with a plan", f"{file['with_plan']:,}{labelled}"),
            ("hops", _counts(file["hops"])),
            ("kinds", _counts(file["kinds"])),
            ("with evidence", f"{file['with_evidence']:,}"),
        ]
        rows += [
            ("reward terms", ", ".join(usable) or "none"),
            ("first question", first["question"]),
            ("its answers", " | ".join(first["answers"])),
            ("its plan", " | ".join(first["plan"])),
        ]
        if file["reward_terms"].get("answer") and not file["with_plan"]:
            rows.append(
                ("to train", "use reward=no_gold_plans with planner.model=RUN or planner=few_shot, or run `apex label`")
            )
    rows += [("warning", warning) for warning in file["warnings"]]
    lines = [file["path"], *(f"  {name:16}{text}" for name, text in rows if text)]
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)
