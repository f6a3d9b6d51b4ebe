"""Check this machine: package names, GPUs, Java, vLLM, RLlib, and Ray.

  apex doctor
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
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: Namespace) -> int:
    """Print each finding, and return the exit status."""
    from apex.config.compose import compose
    from apex.config.overrides import implying_files
    from apex.runs.commands.doctor import examine

    findings = []
    for finding in examine(compose(implying_files(options.overrides), options.config_dir)):
        findings.append(finding)
        if not options.json:
            print(f"{finding.status:9}{finding.name:15}{finding.detail}", flush=True)
    if options.json:
        print(json.dumps({"checks": list(map(asdict, findings))}))
    return int(any(finding.status == "problem" for finding in findings))
