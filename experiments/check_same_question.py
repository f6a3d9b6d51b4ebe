"""Put questions that differ in one relation to a run's same-question judge, and print the false hits as JSON.

  python experiments/check_same_question.py RUN

The names are in no data set of ours. The relations' wordings are model-written, and some are among those it trained on.
"""

import argparse
from itertools import combinations
from pathlib import Path
from typing import Any

from apex.io.storage import json_text
from apex.methods.deft.decider import Decider
from apex.models import TorchEngine

_NAMES = ("Marie Curie", "Andrei Tarkovsky", "Chinua Achebe", "Frida Kahlo", "Li Bai")
_RELATIONS = (
    ("Where was {} born?", "What is the birthplace of {}?", "In what city was {} born?"),
    ("Where did {} die?", "What is the place of death of {}?", "In what city did {} die?"),
    ("When was {} born?", "What is the birth date of {}?", "In what year was {} born?"),
    ("When did {} die?", "What is the date of death of {}?", "In what year did {} die?"),
)


def check(folder: Path, threshold: float) -> dict[str, Any]:
    wordings = [(number, text) for number, own in enumerate(_RELATIONS) for text in own]
    cases = [
        (first.format(name), second.format(name), a == b)
        for name in _NAMES
        for pair in combinations(wordings, 2)
        for (a, first), (b, second) in (pair, pair[::-1])
    ]
    verdicts = Decider.load(TorchEngine.load(str(folder)), folder).same([case[:2] for case in cases])
    hits = [case for case, (probability, _) in zip(cases, verdicts, strict=True) if probability >= threshold]
    same = sum(case[2] for case in cases)
    counts = {"same": same, "found": sum(case[2] for case in hits), "different": len(cases) - same}
    return counts | {"false_hits": [case[:2] for case in hits if not case[2]]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--threshold", type=float, default=0.8)
    options = parser.parse_args()
    print(json_text(check(options.run / "models" / "decider", options.threshold)), end="")
