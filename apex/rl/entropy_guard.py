"""A guard against entropy collapse, after which a policy samples nothing new to learn from."""

_MOST_CHANGE = 1.1


class EntropyGuard:
    """The sampling temperature. It rises while entropy is below `min_entropy`, to at most twice its setting."""

    def __init__(self, temperature: float, min_entropy: float) -> None:
        self._lowest = temperature
        self._min_entropy = min_entropy
        self.temperature = temperature

    def observe(self, entropy: float) -> None:
        """Set the next step's temperature from this step's entropy per token."""
        factor = (self._min_entropy / max(entropy, 1e-9)) ** 0.15
        factor = min(max(factor, 1 / _MOST_CHANGE), _MOST_CHANGE)
        self.temperature = min(max(self.temperature * factor, self._lowest), 2 * self._lowest)
