"""The reward audit: what a reward pays for plans that are known to be wrong, and for right ones in other words."""
