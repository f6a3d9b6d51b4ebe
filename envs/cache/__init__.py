"""Answers to sub-questions, kept on disk across questions, processes and runs."""
