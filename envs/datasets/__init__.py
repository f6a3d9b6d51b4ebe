"""Data sets: the generated world, and files in the layouts that are recognised."""

from envs.datasets.files import Files
from envs.datasets.layouts.musique import musique_row
from envs.datasets.world.dataset import World

__all__ = ["Files", "World", "musique_row"]
