"""A reward term that pays for names that come from the question. It needs no gold plan."""

import re


class Grounded:
    needs = frozenset()  # of apex.core.Need; with Need.EXECUTION, episodes come with steps and an answer

    def score(self, examples, episodes):
        return [self.share(episode) if episode.plan else 0.0 for episode in episodes]

    def share(self, episode):
        names = re.findall(r"(?<= )[A-Z]\w+", "\n".join(episode.plan.steps))
        return sum(name in episode.question for name in names) / max(len(names), 1)
