"""The fast paths for sampling and for log-probs. None of them changes a gradient.

`probe` tries each on a model, and falls back to the plain implementation in `apex.models` where one does not suit.
"""
