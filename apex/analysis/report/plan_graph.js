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

function graph(plan, notes) {
  const nodes = plan.map((step, i) =>
    make("div", "node", make("b", "", `${i + 1}. `), step, notes[i] ? make("small", "", notes[i]) : null));
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg"), edges = edgesOf(plan);
  const paths = edges.map(() => svg.appendChild(document.createElementNS(svg.namespaceURI, "path")));
  const drawing = make("div", "graph", svg, nodes), side = 8 + LANE * Math.max(1, ...edges.map((edge) => edge.lane));
  svg.ariaHidden = "true";
  drawing.style.paddingLeft = `${side}px`;
  new ResizeObserver(() => edges.forEach(({ from, to, lane }, i) => {
    const leaves = nodes[from].offsetTop + nodes[from].offsetHeight - 8, enters = nodes[to].offsetTop + 10;
    paths[i].setAttribute("d", `M${side} ${leaves} H${side - 6 - LANE * lane} V${enters} H${side} m-6 -4 l6 4 l-6 4`);
  })).observe(drawing);
  return drawing;
}
