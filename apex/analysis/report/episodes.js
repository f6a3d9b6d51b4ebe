// The browser of evaluation episodes: its filters, and the text that its search reads.
const OUTCOMES = {
  "any": () => true,
  "right": (a) => a.em === 1,
  "wrong": (a) => a.em === 0,
  "blame: planner": (a) => a.faults.includes("planner"),
  "blame: retriever": (a) => a.faults.includes("retriever"),
  "blame: reader": (a) => a.faults.includes("reader"),
  "several faults": (a) => a.faults.length > 1,
  "invalid plan": (a) => !a.plan.length,
  "only the first is right": (a, b) => a.em === 1 && b?.em === 0,
  "only the second is right": (a, b) => a.em === 0 && b?.em === 1,
  "the plans differ": (a, b) => b && JSON.stringify(a.plan) !== JSON.stringify(b.plan),
};

const passageTexts = [];

function textsOfEpisode(episode) {
  if (episode.texts) return episode.texts;
  const passages = [episode.steps.map((step) => step.rounds.map(([, found]) => found)), episode.own, episode.missing].flat(3);
  const ofStep = (step) => [step.question, step.answer, step.reused, step.rounds.map(([query]) => query)];
  const verdict = episode.em === undefined ? "" : verdictOf(episode);
  const invalid = episode.plan.length ? "" : `No valid plan: ${episode.invalid_plan ?? ""}`;
  return (episode.texts = [
    searchable(episode.answer, verdict, faultsOf(episode).map((fault) => fault.reason), invalid, episode.plan, episode.steps.map(ofStep)),
    ...passages.map((number) => (passageTexts[number] ??= searchable(data.passages[number].slice(1).join(": ")))),
  ]);
}

function textOfQuestion(question) {
  return (question.text ??= searchable(question.id, question.question, question.kind, question.gold, question.gold_plan, question.gold_step_answers));
}

function drawEpisodes() {
  const set = data.sets[choice("set", data.sets.map((each) => each.name))], labels = set.views.map((view) => view.label);
  const shown = [set.views[choice("first", labels)], set.views[choice("second", ["no other row", ...labels], set.beside + 1) - 1]].filter(Boolean);
  const passes = Object.values(OUTCOMES)[choice("filter", Object.keys(OUTCOMES))];
  const lengths = [...new Set(set.questions.map((question) => question.gold_plan.length))].filter(Boolean).sort((a, b) => a - b);
  const hops = lengths[choice("hops", ["any", ...lengths.map(String)]) - 1], episodes = (i) => shown.map((view) => view.episodes[i]);
  const filtered = [...set.questions.keys()].filter((i) => passes(...episodes(i)) && (!hops || set.questions[i].gold_plan.length === hops));
  const [items, how] = matching(filtered, typed("search"), (i) => [textOfQuestion(set.questions[i]), ...episodes(i).flatMap(textsOfEpisode)]);
  const cut = set.total > set.questions.length ? ` This page holds the first ${set.questions.length} of ${set.total}.` : "";
  const marks = (i) => episodes(i).filter((e) => e.em !== undefined).map((e) => make("span", e.em ? "right" : "wrong", e.em ? "✓" : "✗"));
  showList("episodes", {
    items, key: "id", at: "episodes", count: `${items.length} of ${set.questions.length} questions.${how}${cut}`,
    idOf: (i) => set.questions[i].id,
    labelOf: (i) => [make("span", "marks", marks(i)), make("span", "", set.questions[i].question)],
    viewOf: (i) => questionView(set.questions[i], shown.map((view) => [view.label, view.episodes[i]])),
  });
}

if (data.sets.length) views.push(drawEpisodes);
