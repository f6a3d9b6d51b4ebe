"""Reinforcement learning. Start at `loop.py`, whose `RlLoop.step` is one whole step.

The loop runs on the driver. It asks a `Policy` for plans, has the `PlanEnvironment` run and score them, turns the
rewards into a `Batch`, and hands that to a passive `PolicyLearner`. What an algorithm's author needs is exported by
`apex.training`.
"""
