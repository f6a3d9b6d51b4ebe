"""The published methods, a folder each. Nothing outside a folder imports it, and no two import each other.

A folder has the method's agent, its training data, its stages and, under `conf/`, its config options. Its recipe in
`conf/experiment/` chooses those options and adds a config section whose `_target_` brings the stages.
"""
