"""`rl.extensions`: trying each group's best plan with a further step.

RL can only pay for what is sampled. Most plans are short, so a planner soon learns to stop early on every question, and
would then never find out that a few questions need more steps.
"""

from collections.abc import Callable, Sequence

from apex.core import Episode, Example
from apex.rl.records import Rollout


def with_extensions(
    rollouts: Sequence[Rollout],
    samples: int,
    extend: Callable[[Sequence[Episode]], list[Episode]],
    score: Callable[[Sequence[Example], Sequence[Episode]], list[Rollout]],
) -> list[Rollout]:
    """Return the rollouts, where an extension that earns more than its group's best plan replaces the group's worst.

    Any other extension is dropped, since its advantage would only teach the planner to stop still more surely.
    """
    result = list(rollouts)

    def reward(position: int) -> float:
        return rollouts[position].score.total

    groups = [range(start, start + samples) for start in range(0, len(rollouts), samples)]
    leaders = {group: rollouts[best] for group in groups if rollouts[best := max(group, key=reward)].episode.plan}
    if not leaders:
        return result
    longer = extend([leader.episode for leader in leaders.values()])
    each = len(longer) // len(leaders)
    scored = score([leader.example for leader in leaders.values() for _ in range(each)], longer)
    for number, (group, leader) in enumerate(leaders.items()):
        found = max(scored[number * each : (number + 1) * each], key=lambda rollout: rollout.score.total)
        if found.episode.plan and found.score.total > leader.score.total:
            result[min(group, key=reward)] = found
    return result
