"""What the tests of `check` share."""

import pickle

import pytest

import tensorcmp
from tensorcmp import check


def failure(*arguments, **keywords):
    with pytest.raises(tensorcmp.MismatchError) as caught:
        check(*arguments, **keywords)
    assert not pickle.loads(pickle.dumps(caught.value)).report.passed
    return " ".join(str(caught.value).split())


def softmax(x):
    return x.softmax(-1)


def stable_softmax(x):
    terms = (x.float() - x.amax(-1, keepdim=True)).exp()
    return (terms / terms.sum(-1, keepdim=True)).to(x.dtype)
