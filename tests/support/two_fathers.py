"""A question with all its gold labels, and a way to write wrong episodes of it."""

from apex.core import Episode, Example, GoldStep, Passage, Plan, Round, StepResult

ANN = Passage("ann", "Ann Lee", "Ann Lee's father is Ivan.")
BO = Passage("bo", "Bo Fox", "Bo Fox's father is Olaf.")
OTHER = Passage("other", "Oslo", "Oslo is a city.")
PLAN = Plan(("Who is the father of Ann Lee?", "Who is the father of Bo Fox?", "Are #1 and #2 the same?"))
STEPS = (GoldStep("Ivan", "", (ANN,)), GoldStep("Olaf", "", (BO,)), GoldStep("no"))
EXAMPLE = Example("q", "Do Ann Lee and Bo Fox share a father?", ("no",), plan=PLAN, steps=STEPS, supports=(ANN, BO))


def episode(*steps, plan=PLAN, own=()):
    done = (StepResult(n, text, answer, (Round(text, found),)) for n, (text, answer, found) in enumerate(steps, 1))
    return Episode(EXAMPLE.question, plan, steps=tuple(done), answer="yes", own_passages=own)
