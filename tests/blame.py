"""Errors and warnings, checked by the argument that they blame and not by their words."""

from contextlib import contextmanager

import pytest

from neutralcvx import InputError, InputWarning


@contextmanager
def refuses(parameter, naming=None):
    """`naming` is the user's own column, label or value that the message must show."""
    with pytest.raises(InputError, match=naming) as caught:
        yield
    assert caught.value.parameter == parameter


@contextmanager
def doubts(parameter, naming=None):
    with pytest.warns(InputWarning, match=naming) as caught:
        yield
    assert parameter in [getattr(one.message, "parameter", None) for one in caught]
