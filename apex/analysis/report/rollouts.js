// The browser of training rollouts: one question's plans side by side, with their reward terms and advantages.
const isTied = (group) => group.plans.every((plan) => plan.advantage.every((value) => !value));
const SIGNALS = {
  "that taught something": (group) => !isTied(group),
  "tied": isTied,
  "with an invalid plan": (group) => group.plans.some((plan) => !plan.plan.length),
  "all": () => true,
};
const signed = (value) => `${value > 0 ? "+" : ""}${value.toFixed(2)}`;

function rolloutView(rollout, weights) {
  const [mean, least, most] = rollout.advantage, cells = (tag, ...texts) => make("tr", "", texts.map((text) => make(tag, "", text)));
  const notes = rollout.answers.map((answer, i) =>
    `→ ${answer ?? "no answer"}${rollout.found[i].length ? ` (read: ${rollout.found[i].join("; ")})` : ""}`);
  const terms = Object.entries(rollout.terms).filter(([, value]) => value !== null).map(([term, value]) =>
    cells("td", term, value.toFixed(2), weights?.[term]?.toFixed(2) ?? "-"));
  return make("div", "rollout",
    make("h4", mean > 0 ? "right" : mean < 0 ? "wrong" : "", `advantage ${signed(mean)}`),
    make("p", "note", `sampled ${rollout.count === 1 ? "once" : `${rollout.count} times`}`, least < most ? `; by token from ${signed(least)} to ${signed(most)}` : ""),
    planView(rollout, notes),
    rollout.answer ? make("p", "", "answer: ", make("b", "", rollout.answer)) : null,
    make("table", "", cells("th", "term", "value", "weight"), terms, cells("th", "reward", rollout.reward.toFixed(2), "")));
}

function groupView(chosen, run) {
  const again = run.groups.filter((group) => group.id === chosen.id && group !== chosen);
  return [make("h3", "", chosen.question), ...[chosen, ...again].flatMap((group) => [
    make("p", "note when", `${group === chosen ? "At" : "The same question at"} step ${group.step}${isTied(group) ? ": the group is tied, and taught nothing." : ""}`),
    make("div", "columns group", group.plans.map((rollout) => rolloutView(rollout, run.weights[group.step]))),
  ])];
}

function drawRollouts() {
  const run = data.runs[choice("run", data.runs.map((each) => each.name))], steps = [...new Set(run.groups.map((group) => group.step))];
  const step = steps[choice("step", ["all", ...steps.map(String)]) - 1], query = typed("find");
  const passes = Object.values(SIGNALS)[choice("signal", Object.keys(SIGNALS), query || run.groups.every(isTied) ? 3 : 0)];
  const textsOf = (group) => (group.texts ??= [searchable(group.id, group.question, group.plans.map((p) => [p.plan, p.invalid_plan, p.answer, p.answers, p.found]))]);
  const [items, how] = matching(run.groups.filter((group) => (!step || group.step === step) && passes(group)), query, textsOf);
  showList("rollouts", {
    items, key: "group", at: "groups", count: `${items.length} of ${run.groups.length} groups, from ${steps.length} steps.${how}`,
    idOf: (group) => `${group.step}-${group.id}`,
    labelOf: (group) => [make("span", "marks note", String(group.step)), make("span", "", group.question)],
    viewOf: (group) => groupView(group, run),
  });
}

if (data.runs.length) views.push(drawRollouts);
