"""Data sets: the generated `World`, and `Files` in recognised or mapped layouts. Each loads into `Splits`.

`sources` and `hub` yield records. `questions` gives each to one of the `layouts`, or to a `mapping` of fields, to make
an `Example`. `passages` and `documents` read a corpus, `beir` a folder with both, and `submissions` writes predictions
in official formats.
"""

from envs.datasets.files import Files
from envs.datasets.layouts.musique import musique_row
from envs.datasets.world.dataset import World

__all__ = ["Files", "World", "musique_row"]
