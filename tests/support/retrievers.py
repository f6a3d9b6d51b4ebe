"""Building a retriever from its config, and reading its hits."""

import pytest

from apex.config.compose import compose
from apex.config.targets import factory
from apex.core import InputError


def ids(results):
    return [[hit.passage.id for hit in hits] for hits in results]


def new(*overrides):
    retriever = factory("retriever", compose(overrides)["retriever"])()
    if "retriever=pyserini" in overrides:
        try:
            retriever.check()
        except InputError as error:
            pytest.skip(str(error))
    return retriever
