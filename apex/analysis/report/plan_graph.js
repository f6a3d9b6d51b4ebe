// Draws a plan as a graph: a step in each row, and each edge in a lane to the left, so that none passes behind a step.
const LANE = 9;

function edgesOf(plan) {
  const edges = plan.flatMap((step, to) => {
    const numbers = new Set([...step.matchAll(/#([0-9]{1,6})(?![0-9])/g)].map((match) => Number(match[1])));
    return [...numbers].filter((k) => k >= 1 && k <= to).map((k) => ({ from: k - 1, to }));
  });
  edges.sort((a, b) => a.to - a.from - (b.to - b.from));
  edges.forEach((edge, i) => {
    const taken = edges.slice(0, i).filter((other) => other.from < edge.to && edge.from < other.to);
    edge.lane = 1 + Math.max(0, ...taken.map((other) => other.lane));
  });
  return edges;
}

// Steps and the gaps between them take turns as the grid's rows, so the edges need no measuring, on a screen or on paper.
function graph(plan, notes, faults = []) {
  const nodes = plan.map((step, i) => {
    const culprits = [...new Set(faults.filter((fault) => fault.step === i + 1).map((fault) => fault.culprit))];
    const node = make("div", culprits.length ? "node at-fault" : "node", make("b", "", `${i + 1}. `), step,
      notes[i] ? make("small", "", notes[i]) : null, culprits.length ? make("small", "wrong", `at fault: ${culprits.join(" and ")}`) : null);
    node.style.gridRow = 2 * i + 1;
    return node;
  });
  const edges = edgesOf(plan).map(({ from, to, lane }) => {
    const edge = make("div", "edge");
    Object.assign(edge.style, { gridRow: `${2 * from + 2} / ${2 * to + 1}`, width: `${6 + LANE * lane}px` });
    return edge;
  });
  const drawing = make("div", "graph", edges, nodes);
  drawing.style.gridTemplateRows = plan.map(() => "auto").join(" .45rem ");
  return drawing;
}
