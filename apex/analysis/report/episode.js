// Draws one question: its plans as graphs, and each episode step by step.
const percent = (value) => (100 * value).toFixed(1);
const answered = (answers) => answers.map((answer) => answer && `→ ${answer}`);

function passage(number, isGold) {
  const [, title, text] = data.passages[number];
  return make("p", "passage", isGold ? make("span", "chip support", "gold") : null, make("b", "", title ? `${title}: ` : ""), text);
}

function retrieved(numbers, question) {
  return numbers.map((number) => passage(number, question.supports.includes(data.passages[number][0])));
}

// Runs of earlier releases stored only the culprits.
function faultsOf(episode) {
  return episode.reasons ?? episode.faults.map((culprit) => ({ culprit, step: null, reason: "This run did not store the step or the reason." }));
}

function faultView({ culprit, reason }) {
  return make("p", "fault", make("b", "", culprit === "unknown" ? "The fault is unknown. " : `The ${culprit} is at fault. `), reason);
}

function stepView(text, step, rewards, number, question, faults) {
  const rounds = (step?.rounds ?? []).map(([query, found]) => [
    make("p", "note query", `search: ${query}${found.length ? "" : " (nothing new)"}`), retrieved(found, question),
  ]);
  const note = step?.reused ? ` (from the cache, for: ${step.reused})` : rounds.length ? "" : " (without a search)";
  const answer = !step ? null : step.failed ? make("p", "wrong", "no answer") : make("p", "", "answer: ", make("b", "", step.answer), note);
  const earned = chips(rewards).length ? make("p", "note", "reward terms: ", chips(rewards)) : null;
  return make("div", faults.length ? "step at-fault" : "step", make("p", "", make("b", "", `${number}. `), step?.question ?? text), faults.map(faultView), rounds, answer, earned);
}

function verdictOf(episode) {
  const blamed = faultsOf(episode).map(({ culprit, step }) => (step ? `${culprit} at step ${step}` : culprit));
  return episode.em ? "right" : `wrong${blamed.length ? `; blame: ${blamed.join(" and ")}` : ""}`;
}

function episodeView(label, episode, question) {
  const outcome = episode.em === undefined
    ? make("p", "note", episode.answer ? `answer: ${episode.answer}` : "This plan was scored, and not run.")
    : make("p", "", make("b", "", episode.answer || "(no answer)"), " ", make("span", `verdict ${episode.em ? "right" : "wrong"}`, verdictOf(episode)));
  const faultsAt = (step) => faultsOf(episode).filter((fault) => fault.step === step);
  const steps = Array.from({ length: Math.max(episode.plan.length, episode.steps.length) }, (_, i) =>
    stepView(episode.plan[i], episode.steps[i], episode.step_rewards?.[i], i + 1, question, faultsAt(i + 1)));
  const missing = !episode.missing.length ? null : make("div", "missing",
    make("p", "", "Gold passages that no search brought:"), episode.missing.map((number) => passage(number, true)));
  const own = !episode.own.length ? null : make("div", "own",
    make("p", "note", "The search for the question itself, which the final answer also draws on:"), retrieved(episode.own, question));
  const scores = make("p", "scores", chips({ F1: episode.f1, "plan F1": episode.plan_f1 }, percent), make("span", "chip", `${episode.tokens} tokens`));
  const reward = episode.reward === undefined ? null : make("p", "note", `reward ${episode.reward.toFixed(2)} at the first weights, from the terms: `, chips(episode.terms));
  return make("div", "episode", make("h4", "", label), outcome, faultsAt(null).map(faultView), scores, reward, steps, missing, own);
}

function planView(episode, notes, faults = []) {
  return episode.plan.length ? graph(episode.plan, notes, faults) : make("p", "wrong", `No valid plan: ${episode.invalid_plan ?? ""}`);
}

function questionView(question, shown) {
  const plans = shown.map(([label, episode]) =>
    make("div", "", make("h4", "", label), planView(episode, answered(episode.steps.map((step) => step.answer)), faultsOf(episode))));
  if (question.gold_plan.length) {
    plans.push(make("div", "gold", make("h4", "", "gold plan"), graph(question.gold_plan, answered(question.gold_step_answers))));
  }
  return [
    make("h3", "", question.question),
    make("p", "note", [`gold answer: ${question.gold.join(" / ")}`, question.id, question.kind].filter(Boolean).join(" · ")),
    make("div", "columns", plans),
    make("div", "columns", shown.map(([label, episode]) => episodeView(label, episode, question))),
  ];
}
