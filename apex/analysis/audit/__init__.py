"""The reward audit: what a reward pays for plans that are known to be wrong, and for right ones in other words.

`damage` and `wording` change gold plans, `scores` compares the rewards of the results, and `tables` lays them out.
"""
