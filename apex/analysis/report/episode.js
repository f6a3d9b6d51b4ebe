// Draws one question: its plans as graphs, and each episode step by step. All text enters the page as text nodes.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.flat(2).filter((child) => child !== null));
  return element;
}

function parentsOf(plan) {
  return plan.map((step, position) => {
    const numbers = [...step.matchAll(/#([0-9]{1,6})(?![0-9])/g)].map((match) => Number(match[1]));
    return [...new Set(numbers)].filter((k) => k >= 1 && k <= position).map((k) => k - 1);
  });
}

function graph(plan, answers) {
  const parents = parentsOf(plan), depths = [], levels = [];
  const nodes = plan.map((step, i) => {
    const node = make("div", "node", make("b", "", `${i + 1}. `), step, answers[i] ? make("small", "", `→ ${answers[i]}`) : null);
    depths[i] = 1 + Math.max(-1, ...parents[i].map((parent) => depths[parent]));
    (levels[depths[i]] ??= make("div", "level")).append(node);
    return node;
  });
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const edges = parents.flatMap((from, to) =>
    from.map((parent) => [nodes[parent], nodes[to], svg.appendChild(document.createElementNS(svg.namespaceURI, "path"))]));
  const drawing = make("div", "graph", svg, levels);
  new ResizeObserver(() => {
    const middle = (node) => node.offsetLeft + node.offsetWidth / 2;
    for (const [from, to, path] of edges) {
      const x1 = middle(from), y1 = from.offsetTop + from.offsetHeight, y2 = to.offsetTop;
      const x2 = Math.min(Math.max(x1, to.offsetLeft + 12), to.offsetLeft + to.offsetWidth - 12);
      path.setAttribute("d", `M${x1} ${y1} C${x1} ${y2} ${x2} ${y1} ${x2} ${y2} m-4 -6 l4 6 l4 -6`);
    }
  }).observe(drawing);
  return drawing;
}

function chips(values) {
  const known = Object.entries(values ?? {}).filter(([, value]) => value !== null && value !== undefined);
  return known.map(([name, value]) => make("span", "chip", `${name} ${value.toFixed(2)}`));
}

function passage(number, question) {
  const [id, title, text] = data.passages[number];
  const mark = question.supports.includes(id) ? make("span", "chip support", "gold") : null;
  return make("p", "passage", mark, make("b", "", title ? `${title}: ` : ""), text);
}

function stepView(text, step, rewards, number, question) {
  const rounds = (step?.rounds ?? []).map(([query, found]) => [
    make("p", "note query", `search: ${query}${found.length ? "" : " (nothing new)"}`),
    ...found.map((n) => passage(n, question)),
  ]);
  const note = step?.reused ? ` (from the cache, for: ${step.reused})` : rounds.length ? "" : " (without a search)";
  const answer = !step ? null : step.failed ? make("p", "wrong", "no answer") : make("p", "", "answer: ", make("b", "", step.answer), note);
  return make("div", "step", make("p", "", make("b", "", `${number}. `), step?.question ?? text), rounds, answer, chips(rewards));
}

function episodeView(label, episode, question) {
  const verdict = episode.em ? "right" : `wrong${episode.blame ? `; blame: ${episode.blame}` : ""}`;
  const outcome = episode.em === undefined
    ? make("p", "note", "This plan was scored, and not run.")
    : make("p", "", make("b", "", episode.answer || "(no answer)"), " ", make("span", episode.em ? "right" : "wrong", verdict));
  const steps = Array.from({ length: Math.max(episode.plan.length, episode.steps.length) }, (_, i) =>
    stepView(episode.plan[i], episode.steps[i], episode.step_rewards?.[i], i + 1, question));
  const own = !episode.own.length ? null : make("div", "own",
    make("p", "note", "The search for the question itself, which the final answer also draws on:"), episode.own.map((n) => passage(n, question)));
  const scores = [chips({ F1: episode.f1, "plan F1": episode.plan_f1, reward: episode.reward }), chips(episode.terms)];
  return make("div", "episode", make("h4", "", label), outcome, make("p", "", scores, make("span", "chip", `${episode.tokens} tokens`)), steps, own);
}

function questionView(question, shown) {
  const plans = shown.map(([label, episode]) => make("div", "", make("h4", "", label), episode.plan.length
    ? graph(episode.plan, episode.steps.map((step) => step.answer))
    : make("p", "wrong", `No valid plan: ${episode.invalid_plan ?? ""}`)));
  if (question.gold_plan.length) {
    plans.push(make("div", "gold", make("h4", "", "gold plan"), graph(question.gold_plan, question.gold_step_answers)));
  }
  return [
    make("h3", "", question.question),
    make("p", "note", [`gold answer: ${question.gold.join(" / ")}`, question.id, question.kind].filter(Boolean).join(" · ")),
    make("div", "columns", plans),
    make("div", "columns", shown.map(([label, episode]) => episodeView(label, episode, question))),
  ];
}
