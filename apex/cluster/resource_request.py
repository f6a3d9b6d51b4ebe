"""How many devices a run needs, and which of its processes go on each. A device is a GPU or, with none, a core."""

from dataclasses import dataclass, replace

from apex.core.errors import require


@dataclass(frozen=True)
class ResourceRequest:
    """The numbers of training workers, engines and environment actors that a run starts."""

    trainers: int
    engines: int
    actors: int
    apart: bool
    """Whether each process has a device to itself. If not, a device may hold a trainer, an engine and any actors."""
    width: int = 1
    """The devices that each engine and each actor spans, by tensor parallelism."""

    @property
    def least(self) -> int:
        """The fewest devices that the run can work with."""
        return self.most if self.apart else max(self.trainers, self.engines * self.width, self.width)

    @property
    def most(self) -> int:
        """The most devices that the run can use."""
        blocks = (-(-self.trainers // self.width), self.engines, self.actors)
        return self.width * (sum(blocks) if self.apart else max(*blocks, 1))

    @property
    def sharers(self) -> int:
        """The most models on one device, counting one in training, the planner's engine and the executors."""
        apart = self.apart and self.trainers and self.engines and self.actors
        return 1 if apart else 2 + max(1, -(-self.actors // (self.least // self.width)))

    def devices(self, available: int) -> int:
        """Return how many devices to reserve, of those that are available."""
        return max(self.least, min(self.most, available))

    def positions(self, devices: int) -> tuple[list[int], list[int], list[int]]:
        """Return the first device of each trainer, engine and actor. Actors avoid the engines' while they can."""
        first, blocks = -(-self.trainers // self.width), devices // self.width
        others = [(first + n) % blocks * self.width for n in range(self.engines + self.actors)]
        return list(range(self.trainers)), others[: self.engines], others[self.engines :]

    def within(self, available: int) -> "ResourceRequest":
        """Shrink the request for a cluster that has lost nodes, by dropping whichever process there is most of."""
        smaller = self
        while smaller.least > available:
            count, role = max((getattr(smaller, role), role) for role in ("trainers", "engines", "actors"))
            if count <= 1:
                break
            smaller = replace(smaller, **{role: count - 1})
        return smaller

    def check(self, available: int, kind: str, runs: int = 1) -> None:
        """Refuse the request if this many runs at once need more devices than are available."""
        keys = "runtime.train_workers or runtime.engines"
        keys = f"{keys} or runtime.pool.actors, or set runtime.placement=shared" if self.apart else keys
        each = f", so {runs} runs at once need {runs * self.least}" if runs > 1 else ""
        require(
            runs * self.least <= available,
            f"{self.describe(kind)}{each}, and Ray has {available}; lower {'--jobs' if each else keys}",
        )

    def describe(self, kind: str) -> str:
        """Say in words how many devices the run needs, and why."""
        trainers, engines = f"{self.trainers} for training", f"{self.engines * self.width} for engines"
        if self.apart:
            return (
                f"runtime needs {trainers} + {engines} + {self.actors * self.width} for actors = {self.least} {kind}s"
            )
        if not self.trainers and not self.engines:
            return f"runtime needs {self.width} {kind}" + "s" * (self.width > 1)
        return f"runtime needs the larger of {trainers} and {engines} = {self.least} {kind}s"
