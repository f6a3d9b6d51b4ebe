"""Self-Ask (arXiv 2210.03350): a prompted model asks follow-up questions, which a search answers. Nothing trains."""

from apex.methods.self_ask.agent import SelfAsk

__all__ = ["SelfAsk"]
