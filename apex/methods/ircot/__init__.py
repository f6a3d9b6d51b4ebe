"""IRCoT (arXiv 2212.10509): each sentence of a prompted model's reasoning is the next query. Nothing trains."""

from apex.methods.ircot.agent import Ircot

__all__ = ["Ircot"]
