"""`method=self_ask`: the planner's model asks one follow-up at a time, and the executor answers each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import PositiveInt

from apex.agents import MethodContext
from apex.agents.chains import Chain, finish
from apex.agents.prompts import check_template
from apex.core import Ask, Chat, Episode, Prompt, Sampling, Segment, State, StepOptions
from apex.core.plan import question_key

FOLLOW_UP, INTERMEDIATE, FINAL = "Follow up:", "Intermediate answer:", "So the final answer is:"


@dataclass(frozen=True)
class SelfAsk:
    """A `Method` whose model writes follow-up questions and then the final answer, in one growing reply."""

    prompt: str
    """A template that holds `{question}`."""
    chat: Chat
    max_steps: PositiveInt = 4
    max_new_tokens: PositiveInt = 64

    needs_gold_plans = False

    def __post_init__(self) -> None:
        check_template("prompt", self.prompt, {"question"})

    def answer(self, questions: Sequence[str], context: MethodContext) -> list[Episode]:
        """Answer the questions. Where the model leaves the form, repeats itself or asks on, the executor composes."""
        chains, engine = [Chain(State(question)) for question in questions], context.engine()
        answers: list[str | None] = [None] * len(chains)
        prompts = {i: Prompt(self.prompt.format(question=q), self.chat) for i, q in enumerate(questions)}
        sampling = Sampling(self.max_new_tokens, stop=(INTERMEDIATE, *self.chat.stop))
        while prompts:
            asks: dict[int, Ask] = {}
            for i, (reply,) in zip(prompts, engine.generate(list(prompts.values()), sampling, "planner"), strict=True):
                chain = chains[i] = chains[i].with_cost(reply.cost)
                asked = {question_key(step.text) for step in chain.state.steps}
                if not (follow_up := _line_after(FOLLOW_UP, reply.text)):
                    answers[i] = _line_after(FINAL, reply.text).removesuffix(".") or None
                elif len(chain.asked) < self.max_steps and question_key(follow_up) not in asked:
                    asks[i] = chain.ask(follow_up, StepOptions())
            states = context.environment.step([chains[i].state for i in asks], [(ask,) for ask in asks.values()])
            for (i, ask), state in zip(asks.items(), states, strict=True):
                chains[i] = replace(chains[i], state=state, asked=(*chains[i].asked, ask.text))
            prompts = {i: _after_step(prompts[i], chains[i].state) for i in asks}
        return finish(chains, context.environment, answers)


def _line_after(mark: str, text: str) -> str:
    return text.partition(mark)[2].strip().partition("\n")[0].strip()


def _after_step(prompt: Prompt, state: State) -> Prompt:
    step = state.steps[-1]
    return prompt.then(Segment(f"{FOLLOW_UP} {step.text}\n"), Segment(f"{INTERMEDIATE} {step.answer}\n", inserted=True))
