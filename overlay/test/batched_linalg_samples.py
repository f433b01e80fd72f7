# Owner(s): ["module: linear algebra"]
"""How the comparisons with stock draw their matrices, and judge many of them together.

Rounding makes either side the worse one for a single matrix, so some faults show only in a sample.
"""

import math
import os
import zlib

import numpy as np
import torch

from batched_linalg_families import FAMILIES, Draw, draw
from batched_linalg_utils import eps, policy

DEFAULT_MATRICES = 200_000
MATRICES = int(os.environ.get("BATCHED_LINALG_MATRICES", DEFAULT_MATRICES))
# Fewer errors than this say little about their distribution.
ENOUGH = 24
# How many times stock's error ours may be, for the median matrix of a sample.
WORST_MEDIAN = 4


def draws_of(name, dtype, shapes, matrices):
    """Seeds the generator, and shares out the matrices so that each shape takes the same time."""
    torch.manual_seed(zlib.crc32(f"{name} {dtype}".encode()))
    shares = [1 / (m * n + 16) ** 1.5 for m, n in shapes]
    each = matrices / (len(FAMILIES) * sum(shares))
    return [Draw(math.ceil(each * s), *mn, dtype) for s, mn in zip(shares, shapes, strict=True)]


def of_every_family(d):
    """The matrices, and the name of each one's family."""
    with policy("stock"):
        A = torch.cat([draw(family, d) for family in FAMILIES])
    return A, np.repeat(list(FAMILIES), d.count)


class Sample:
    """Named columns, with a row for each matrix."""

    def __init__(self, **columns):
        vars(self).update(columns)

    def __getitem__(self, rows):
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    @classmethod
    def joined(cls, samples):
        names = vars(samples[0])
        return cls(**{name: np.concatenate([vars(s)[name] for s in samples]) for name in names})


def labelled(d, families):
    count = len(families)
    return Sample(
        shape=np.full(count, f"{d.m}x{d.n}"), side=np.full(count, d.side), family=families
    )


def faults_in_groups(check, labels, *samples):
    """A shape has few matrices of one family, so each shape and family is also judged whole."""
    shapes, families = (
        {x: column == x for x in set(column)} for column in (labels.shape, labels.family)
    )
    shapes["all shapes"] = families["of all families"] = np.ones(len(labels.shape), bool)
    for shape, of_shape in shapes.items():
        for family, of_family in families.items():
            if (rows := of_shape & of_family).any():
                for fault in check(*(sample[rows] for sample in samples)):
                    yield f"{shape} {family}: {fault}"


def is_rarer(these, those, share=0.9):
    """Whether one count is under this share of another, with three deviations to spare."""
    return these.sum() < share * those.sum() - 3 * math.sqrt((these != those).sum())


def lost_accuracy(ours, stock):
    if len(ours) >= ENOUGH and (ratio := np.median(ours / stock)) > WORST_MEDIAN:
        yield f"less accurate, by a factor of {ratio:.1f}"


def in_last_matrix(X, factor):
    return torch.cat([X[:-1], factor * X[-1:]])


def blurred(X, roundings):
    return X * (1 + roundings * eps(X) * torch.randn_like(X))


def assert_found(faults, words):
    if not any(words in fault for fault in faults):
        raise AssertionError(f"no fault says {words!r}: {faults[:10]}")
