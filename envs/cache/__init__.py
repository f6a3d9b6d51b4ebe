"""A cache of answers to sub-questions, kept on disk across questions, processes and runs.

`environment` wraps any environment, looks each step up in a `store`, and writes the new answers back.
"""
