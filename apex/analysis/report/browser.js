// The episode browser's filters and its list of questions.
"use strict";
const control = (id) => document.getElementById(id);
const OUTCOMES = {
  "any": () => true,
  "right": (a) => a.em === 1,
  "wrong": (a) => a.em === 0,
  "blame: planner": (a) => a.blame === "planner",
  "blame: retriever": (a) => a.blame === "retriever",
  "blame: reader": (a) => a.blame === "reader",
  "invalid plan": (a) => !a.plan.length,
  "only the first is right": (a, b) => a.em === 1 && b?.em === 0,
  "only the second is right": (a, b) => a.em === 0 && b?.em === 1,
  "the plans differ": (a, b) => b && JSON.stringify(a.plan) !== JSON.stringify(b.plan),
};
let chosen = 0;

function offer(id, labels) {
  control(id).replaceChildren(...labels.map((label) => new Option(label)));
}

function words(question, episodes) {
  const ofRound = ([query, found]) => [query, ...found.flatMap((number) => data.passages[number].slice(1))];
  const ofEpisode = (e) => [e.answer, e.invalid_plan, e.plan, e.steps.map((step) => [step.answer, step.rounds.map(ofRound)])];
  return [question.id, question.question, question.kind, question.gold, episodes.map(ofEpisode)].flat(9).join("\n").toLowerCase();
}

function refresh() {
  const set = data.sets[control("set").selectedIndex];
  const views = [set.views[control("first").selectedIndex], set.views[control("second").selectedIndex - 1]].filter(Boolean);
  const episodes = (i) => views.map((view) => view.episodes[i]);
  const hops = control("hops").value, wanted = control("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const kept = [...set.questions.keys()].filter((i) => {
    const question = set.questions[i], text = wanted.length ? words(question, episodes(i)) : "";
    return OUTCOMES[control("outcome").value](...episodes(i)) && (hops === "any" || question.gold_plan.length === Number(hops))
      && wanted.every((word) => text.includes(word));
  });
  const buttons = new Map(kept.map((i) => {
    const marks = episodes(i).filter((e) => e.em !== undefined).map((e) => make("span", e.em ? "right" : "wrong", e.em ? "✓" : "✗"));
    const button = make("button", "", make("span", "marks", marks), make("span", "", set.questions[i].question));
    button.onclick = () => show(i);
    return [i, button];
  }));
  function show(i) {
    chosen = i;
    buttons.forEach((button, position) => button.setAttribute("aria-current", position === i));
    control("detail").replaceChildren(...questionView(set.questions[i], views.map((view) => [view.label, view.episodes[i]])));
  }
  const cut = set.total > set.questions.length ? `; this page holds the first ${set.questions.length} of ${set.total}` : "";
  control("count").textContent = `${kept.length} of ${set.questions.length} questions${cut}`;
  control("list").replaceChildren(...buttons.values());
  if (kept.length) show(kept.includes(chosen) ? chosen : kept[0]);
  else control("detail").replaceChildren(make("p", "note", "No question meets these filters."));
}

function openSet() {
  const set = data.sets[control("set").selectedIndex], labels = set.views.map((view) => view.label);
  const others = set.views.filter((view) => view.row !== set.views[0].row);
  offer("first", labels);
  offer("second", ["nothing", ...labels]);
  control("second").selectedIndex = 1 + set.views.indexOf(others.find((view) => view.row === "warm_start") ?? others[0]);
  offer("hops", ["any", ...[...new Set(set.questions.map((q) => q.gold_plan.length))].filter(Boolean).sort((a, b) => a - b)]);
  refresh();
}

if (data.sets.length) {
  offer("set", data.sets.map((set) => set.name));
  offer("outcome", Object.keys(OUTCOMES));
  for (const id of ["first", "second", "outcome", "hops", "search"]) control(id).oninput = refresh;
  control("set").oninput = openSet;
  openSet();
}
