"""The main table: a row for each arm, and a column for each metric of each eval set."""

from collections import Counter
from collections.abc import Callable, Sequence

from apex.analysis.exports import latex_text, markdown_grid, markdown_text
from apex.analysis.finished_run import Arms
from apex.analysis.paper.scores import Score
from apex.analysis.tables import label, percent


def markdown(scores: Sequence[Score], caption: str) -> str:
    """Return the table and its caption as Markdown."""
    columns = _columns(scores)
    several = len({name for name, _ in columns}) > 1
    header = ["", *(markdown_text(f"{name} " * several + label(metric)) for name, metric in columns)]
    rows = _rows(scores, markdown_text, "**{}**", " ± {}")
    return f"{markdown_grid(header, rows)}\n\n{markdown_text(caption)}\n"


def latex(scores: Sequence[Score], caption: str) -> str:
    """Return the table as a LaTeX float. With several sets, it spans both columns. It shrinks if it must."""
    columns = _columns(scores)
    widths = Counter(name for name, _ in columns)
    rules, first = "", 2
    for width in widths.values():
        rules += rf"\cmidrule(lr){{{first}-{first + width - 1}}}"
        first += width
    sets = ["", *(rf"\multicolumn{{{width}}}{{c}}{{{latex_text(name)}}}" for name, width in widths.items())]
    rows = _rows(scores, latex_text, r"\textbf{{{}}}", r"\,{{\scriptsize$\pm${}}}")
    oracles = len({score.row for score in scores if score.oracle})
    body = list(map(_latex_row, rows))
    if 0 < oracles < len(rows):
        body.insert(-oracles, r"\midrule")
    kind = "table*" if len(widths) > 1 else "table"
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        rf"\begin{{{kind}}}[t]",
        r"\centering\small",
        rf"\caption{{{latex_text(caption)}}}",
        r"\label{tab:main}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'c' * len(columns)}}}",
        r"\toprule",
        *([_latex_row(sets), rules] if list(widths) != ["eval"] else []),
        _latex_row(["", *(latex_text(label(metric)) for _, metric in columns)]),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _columns(scores: Sequence[Score]) -> list[tuple[str, str]]:
    sets = list(dict.fromkeys(score.set for score in scores))
    return sorted(dict.fromkeys((score.set, score.metric) for score in scores), key=lambda key: sets.index(key[0]))


def _rows(scores: Sequence[Score], escape: Callable[[str], str], bold: str, spread: str) -> list[list[str]]:
    """Return the rows' cells. `bold` and `spread` are formats. Means that are printed alike are both the best."""
    columns = _columns(scores)
    cells = {score.row: dict.fromkeys(columns, "-") for score in scores}
    for score in scores:
        column, text = (score.set, score.metric), percent(score.mean)
        rivals = [other.mean for other in scores if (other.set, other.metric) == column and not other.oracle]
        if not score.oracle and text == percent(max(rivals)) != percent(min(rivals)):
            text = bold.format(text)
        cells[score.row][column] = text + ("" if score.sd is None else spread.format(percent(score.sd)))
    return [[escape(row), *by_column.values()] for row, by_column in cells.items()]


def caption(scores: Sequence[Score], arms: Arms) -> str:
    """Say what the cells are, and in which arms the planner's training came to nothing."""
    seeds = {score.row: score.seeds for score in scores}
    usual = Counter(seeds.values()).most_common(1)[0][0]
    others = ", ".join(f"{count} for {row}" for row, count in seeds.items() if count != usual)
    spread = "as the mean and standard deviation over" if max(seeds.values()) > 1 else "with"
    over = f"{usual} seed{'s' * (usual > 1)}" + f" ({others})" * bool(others)
    oracles = ", leaving out rows that are given the gold plans" * any(score.oracle for score in scores)
    text = f"Scores in percent, {spread} {over}. The best mean of each column is in bold{oracles}."
    for arm, runs in arms.items():
        if count := sum(run.planner_unchanged for run in runs):
            under = f", under {count} of its {len(runs)} seeds" * (len(runs) > 1)
            text += f" For {arm}, training did not improve on val, and the starting weights were kept{under}."
    return text
