"""Invented names. No stem is given out twice, so populations that share a `Namer` share no entity."""

import random
from collections.abc import Iterator
from itertools import count, product

_STARTS = (
    "Ash", "Bell", "Black", "Brad", "Bright", "Brook", "Clay", "Cliff", "Cold", "Cross", "Dun", "East", "Elm",
    "Fair", "Fox", "Glen", "Gold", "Green", "Grey", "Hart", "Hawk", "High", "Hill", "Holly", "Iron", "King", "Lake",
    "Lang", "Long", "Mar", "Mill", "Moor", "Moss", "North", "Oak", "Pen", "Pine", "Raven", "Red", "Rock", "Rose",
    "Sand", "Silver", "Snow", "South", "Spring", "Star", "Stone", "Storm", "Summer", "Sun", "Swan", "Thorn",
    "Water", "West", "White", "Wild", "Wind", "Winter", "Wolf",
)  # fmt: skip
_ENDS = (
    "bank", "berg", "born", "bridge", "brook", "burg", "bury", "by", "cliff", "combe", "court", "crest", "dale",
    "den", "field", "ford", "gate", "grove", "hall", "ham", "haven", "hill", "hold", "holm", "house", "hurst",
    "land", "ley", "lock", "man", "mark", "mere", "mont", "more", "mouth", "port", "ridge", "shaw", "side", "stead",
    "stone", "ton", "vale", "view", "ville", "wall", "water", "way", "well", "wick", "win", "wood", "worth",
)  # fmt: skip
_MIDDLES = ("en", "er", "ing", "el", "an", "on", "is", "or")
_GIVEN = (
    "Ada", "Alan", "Anna", "Arthur", "Bruno", "Carl", "Clara", "Dora", "Edgar", "Elena", "Emil", "Eva", "Felix",
    "Greta", "Hugo", "Ida", "Ivan", "Jonas", "Julia", "Karl", "Lena", "Leo", "Lucy", "Marco", "Maria", "Nina",
    "Oscar", "Otto", "Paul", "Rita", "Rosa", "Simon", "Sofia", "Theo", "Vera", "Victor",
)  # fmt: skip
_FORMS = {
    "person": [f"{given} {{}}" for given in _GIVEN],
    "city": ["{}", "New {}", "Port {}", "Old {}"],
    "country": ["{}ia", "Upper {}ia", "Lower {}ia"],
    "river": ["{} River", "Little {} River"],
    "film": ["Return to {}", "{} Nights", "Escape from {}", "{} Rising"],
    "book": ["The {} Letters", "Tales of {}", "The {} Diary", "A Year in {}"],
    "company": ["{} Group", "{} Works", "{} Media", "{} Holdings"],
    "college": ["{} College", "{} Academy", "{} Institute"],
    "road": ["{} Road", "{} Highway"],
    "play": ["The {} Affair", "The Duke of {}", "Farewell to {}"],
}


class Namer:
    """A seeded source of invented names."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._stems = self._fresh_stems()

    def look_alikes(self, kind: str, size: int) -> list[str]:
        """Return `size` names of one kind on one new stem, such as Ashford and New Ashford."""
        stem = next(self._stems)
        return [form.format(stem) for form in self._rng.sample(_FORMS[kind], size)]

    def _fresh_stems(self) -> Iterator[str]:
        """Yield new stems without end. Once the short ones run out, syllables go in between."""
        used: set[str] = set()
        for syllables in count():
            stems = ["".join(parts) for parts in product(_STARTS, *[_MIDDLES] * syllables, _ENDS)]
            self._rng.shuffle(stems)
            for stem in stems:
                if stem not in used:
                    used.add(stem)
                    yield stem
