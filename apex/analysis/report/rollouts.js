// The browser of training rollouts: one question's plans side by side, with their reward terms and advantages.
const isTied = (group) => group.plans.every((plan) => plan.range.every((value) => !value));
const SIGNALS = {
  "that taught something": (group) => !isTied(group),
  "tied": isTied,
  "with an invalid plan": (group) => group.plans.some((plan) => !plan.plan.length),
  "all": () => true,
};
const signed = (value) => `${value > 0 ? "+" : ""}${value.toFixed(3)}`;
const cells = (tag, ...texts) => make("tr", "", texts.map((text) => make(tag, "", text)));

// A row of the sum whose words span the columns of the terms.
function sumRow(className, words, number) {
  return make("tr", className, Object.assign(make("td", "", words), { colSpan: 3 }), make("td", "", number));
}

function rolloutView(rollout, weights, size) {
  const { advantage, range: [least, most] } = rollout;
  const notes = rollout.answers.map((answer, i) =>
    `→ ${answer ?? "no answer"}${rollout.found[i].length ? ` (read: ${rollout.found[i].join("; ")})` : ""}`);
  // A small divisor magnifies what is rounded off, so it brings more decimals.
  const divisor = rollout.working.reduce((product, [words, value]) => (words.startsWith("÷") ? product * value : product), 1);
  const exact = (value) => value.toFixed(Math.min(7, Math.max(3, 2 - Math.floor(Math.log10(divisor)))));
  const terms = Object.entries(rollout.terms).filter(([, value]) => value !== null).map(([term, value]) =>
    cells("td", term, exact(value), exact(weights[term]), exact(value * weights[term])));
  const working = rollout.working.map(([words, value]) => sumRow("working", words, exact(value)));
  const credit = rollout.credit.map(([step, words, value]) => sumRow("credit", `step ${step}${words && `: ${words}`}`, signed(value)));
  return make("div", "rollout",
    make("h4", advantage > 0 ? "right" : advantage < 0 ? "wrong" : "", `advantage ${signed(advantage)}`),
    make("p", "note", `${rollout.count} of the ${size} plans`, least < most ? `; by token from ${signed(least)} to ${signed(most)}` : ""),
    planView(rollout, notes),
    rollout.answer ? make("p", "", "answer: ", make("b", "", rollout.answer)) : null,
    make("table", "", cells("th", "term", "value", "weight", "adds"), terms, sumRow("total", "reward", exact(rollout.reward)),
      working, sumRow("total", "advantage", signed(advantage)), credit));
}

function goldView(group) {
  if (!group.gold) return make("p", "note", "This run did not store the gold answers and plans of its training questions.");
  const answer = make("p", "note", group.gold.length ? `gold answer: ${group.gold.join(" / ")}` : "It has no gold answer.");
  const plan = group.gold_plan.length ? make("div", "gold", make("h4", "", "gold plan"), graph(group.gold_plan, [])) : null;
  return make("div", "labels", answer, plan ? make("div", "columns group", plan) : make("p", "note", "It has no gold plan."));
}

function groupNote(group, when) {
  const unscored = Object.keys(group.plans[0].terms).filter((term) => group.plans[0].terms[term] === null);
  const lacking = unscored.length ? `These terms did not score it: ${unscored.join(", ")}.` : "";
  return make("p", "when", make("b", "", `${when} step ${group.step}`), `, the mean reward is ${group.mean.toFixed(3)}. ${lacking} ${group.note}`);
}

function groupView(chosen, run) {
  const again = run.groups.filter((group) => group.id === chosen.id && group !== chosen);
  return [make("h3", "", chosen.question), goldView(chosen), ...[chosen, ...again].flatMap((group) => [
    groupNote(group, group === chosen ? "At" : "For the same question at"),
    make("div", "columns group", group.plans.map((rollout) => rolloutView(rollout, run.weights[group.step], group.size))),
  ])];
}

function drawRollouts() {
  const run = data.runs[choice("run", data.runs.map((each) => each.name))], steps = [...new Set(run.groups.map((group) => group.step))];
  const step = steps[choice("step", ["all", ...steps.map(String)]) - 1], query = typed("find");
  const passes = Object.values(SIGNALS)[choice("signal", Object.keys(SIGNALS), query || run.groups.every(isTied) ? 3 : 0)];
  const textsOf = (group) => (group.texts ??= [searchable(group.id, group.question, group.gold, group.gold_plan, group.plans.map((p) => [p.plan, p.invalid_plan, p.answer, p.answers, p.found]))]);
  const [items, how] = matching(run.groups.filter((group) => (!step || group.step === step) && passes(group)), query, textsOf);
  showList("rollouts", {
    items, key: "group", at: "groups", count: `${items.length} of ${run.groups.length} groups, from ${steps.length} steps.${how}`,
    idOf: (group) => `${group.step}-${group.id}`,
    labelOf: (group) => [make("span", "marks note", String(group.step)), make("span", "", group.question)],
    viewOf: (group) => groupView(group, run),
  });
}

if (data.runs.length) views.push(drawRollouts);
