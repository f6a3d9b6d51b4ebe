"""From command-line overrides to checked settings and built objects.

`compose` runs Hydra and gives plain values, `schema` checks them, and `targets` builds the nodes that have a
`_target_`. A config that a run stored first passes through `migrations` and `trust`.
"""
