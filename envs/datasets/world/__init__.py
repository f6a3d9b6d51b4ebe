"""A seeded fictional encyclopedia with multi-hop questions.

`names` and `relations` give the words, `population` draws entities and writes their passages, `questions` asks about
them, and `dataset` puts the splits together.
"""
