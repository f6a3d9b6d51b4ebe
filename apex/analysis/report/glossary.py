"""What the columns and the rows of the report's tables mean."""

import re

from apex.analysis.tables import Table

_COLUMNS = {
    "EM": "exact match, the share of answers that equal a gold answer.",
    "F1": "the overlap in words between the answer and the gold answer.",
    "plan F1": "how well the plan's steps match the gold plan's, by meaning.",
    "recall at 2": "the share of the gold passages among the first 2 that the searches brought.",
    "recall at 5": "the same among the first 5.",
    "lucky": "the share of questions answered exactly although a gold passage was never retrieved. Lower is better.",
    "tokens": "the tokens that the models read and wrote for one question.",
    "rows": "the first row less the second, question by question. An interval that holds 0 is within noise.",
    "pair": "the first less the second, paired by seed and by question.",
    "seeds": "the number of seeds that the difference rests on.",
    "difference": "in points, with an interval that takes in the seeds and the questions.",
    "verdict": 'after "could detect" stands the smallest true difference that would be found four times in five.',
    "F1 by seed": "each seed's own score.",
    "plan F1 by seed": "each seed's own score.",
    "training, s": "the seconds that the planner trained for after its warm start.",
    "misses": "gold steps whose first search did not find the gold passage.",
    "recovered %": "the share of those misses that a second search put right.",
    "planner": "the plan was invalid or unlike the gold plan, or the gold plan gives the right answer.",
    "retriever": "a step was due, and no search brought its gold passage.",
    "reader": "the executor had what it needed, and still answered wrongly.",
    "unknown": "the question lacks the gold labels that would tell.",
    "several": "questions with more than one fault. Each is also counted under its surest.",
    "model calls": "how often a model wrote or scored something for one question.",
    "searches": "the searches for one question.",
    "valid plans, %": "the share of questions with a valid plan. The others ran as one step.",
    "hits": "steps that were answered from the cache.",
    "wrong hits": "hits whose answer differs from a fresh one.",
    "calls saved": "calls of the executor that the hits spared.",
    "accuracy": "the share of cases that the model judged rightly.",
    "balanced accuracy": "the mean of the accuracies on the two kinds of case.",
    "calibration error": "the mean gap between the model's confidence and how often it is right.",
    "step wording": "a step, with its names and numbers left out.",
    "early": "how often it stands in 100 plans, in the first third of training.",
    "late": "the same in the last third.",
}
_ROWS = {
    "single_shot": "one search for the whole question, read by the same executor.",
    "warm_start": "the planner before RL.",
    "planner": "the planner after its training.",
    "no_planning": "one search for the whole question, read by the untrained executor.",
    "prompted_planner": "the planner before RL, with the untrained executor.",
    "planner_rl": "the planner after RL, with the untrained executor.",
    "gold_plan": "the data set's own plans, run by the same executor.",
}


def explained(table: Table) -> dict[str, str]:
    """Return the meaning of each of the table's columns and, if it has the main scores, of its rows."""
    pattern = {"row": r"(\w+)$", "arm": r"\((\w+)[:)]"}.get(table.header[0])  # Among arms, a baseline is in brackets.
    rows = [match[1] for row in table.rows if pattern and (match := re.match(pattern, row[0]))]
    found = {name: _ROWS[name] for name in rows if name in _ROWS}
    found |= {name: _COLUMNS[name] for name in table.header if name in _COLUMNS}
    if any("(n=" in name for name in table.header):
        found["n"] = "the number of questions in the column."
    if any("•" in name for name in table.header):
        found["•→•"] = "a dot is a step, and an arrow leads to a step that uses its answer."
    return found
