"""Check this machine: package names, GPUs, Java, vLLM, RLlib, and Ray. Estimate a config's memory and disk.

  apex doctor
  apex doctor experiment=qwen_24gb --gpu-memory 24     whether that run fits such a card
  apex doctor experiment=apex_7b out=/shared/runs/a    also whether that run's cluster has room, and sees `out`

The exit status is 1 if there is a problem. What is absent is none, unless your config needs it.
"""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from apex.cli.options import add_overrides


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex doctor`."""
    add_overrides(parser)
    parser.add_argument(
        "--gpu-memory", type=float, metavar="GIB", help="of the card to estimate for (default: this one)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: Namespace) -> int:
    """Print each finding, and return the exit status."""
    from apex.runs.commands.doctor import examine
    from apex.runs.implied import configure as configure_run

    findings = []
    for finding in examine(configure_run(options.overrides, options.config_dir), options.gpu_memory):
        findings.append(finding)
        if not options.json:
            print(f"{finding.status:9}{finding.name:15}{finding.detail}", flush=True)
    if options.json:
        print(json.dumps({"checks": list(map(asdict, findings))}))
    return int(any(finding.status == "problem" for finding in findings))
