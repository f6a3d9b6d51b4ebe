"""The options of `experiments.checks.gpu`, and its summary."""

import argparse
from pathlib import Path
from typing import get_args

from apex.core.process import set_default_variables
from experiments.checks.gpu.options import Options, Size
from experiments.checks.gpu.runner import PARTS, run_part


def main(description: str) -> int:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="(all)")
    add("--out", type=Path, default=Path("runs/gpu_check"), help="the folder for the results (%(default)s)")
    add("--device", choices=("cuda", "cpu"), default="cuda", help="(%(default)s)")
    add("--size", choices=get_args(Size), default="full", help="small and toy are for a CPU (%(default)s)")
    add("--time-limit", type=float, default=470, metavar="SECONDS", help="of each part (%(default)s)")
    given = parser.parse_args()
    if unknown := [part for part in given.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    if not 0 < given.time_limit <= 86_400:
        parser.error("--time-limit must be above 0, and a day at most")
    try:
        given.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--out {given.out}: cannot be written ({error.strerror})")

    set_default_variables()
    options, passed = Options(given.device, given.size, given.time_limit), True
    for part in dict.fromkeys(given.parts or PARTS):
        result = run_part(part, options, path := given.out / f"{part}.json")
        verdict = "passed" if result["passed"] else f"FAILED ({result['error']})"
        print(f"{part}: {verdict} in {result['seconds']:.0f} s; see {path}", flush=True)
        passed &= result["passed"]
    return int(not passed)
