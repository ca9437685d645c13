"""Recognises the lives that a model was trained on, also once they have gone on for longer."""

import collections
from collections.abc import Mapping

import numpy as np

from maintlog.rul.data.lives import Lives, digest, stratified_folds
from maintlog.rul.method import ANY, NONE


def fingerprints(lives: Lives) -> list[str]:
    """The mark of each life's first rows. Where lives share that, all their rows count too."""
    marks = lives.marks()
    sharing, lengths = collections.Counter(marks), np.diff(lives.starts)
    return [
        mark if sharing[mark] == 1 else _lengthened(lives, life, mark, lengths[life])
        for life, mark in enumerate(marks)
    ]


def deal_lives(lives: Lives, folds: int, generator: np.random.Generator) -> np.ndarray:
    """`[L]` random folds, in which lives that cannot be told apart stay together."""
    _, first, twins = np.unique(fingerprints(lives), return_index=True, return_inverse=True)
    return stratified_folds(lives.failed, folds, generator)[first][twins]


def find_out_of_fold(out_of_fold: Mapping[str, int], lives: Lives) -> np.ndarray:
    """`[L]`: the member that did not learn from each life, by the fingerprints of training."""
    trained_lengths: dict[str, set[int]] = collections.defaultdict(set)
    for fingerprint in out_of_fold:
        mark, *lengthened = fingerprint.split("-")
        trained_lengths[mark].update(map(int, lengthened[:1]))
    marks, lengths = lives.marks(), np.diff(lives.starts)
    sharing = collections.Counter(marks)

    def judge(life: int, mark: str) -> int:
        if mark in out_of_fold:
            return out_of_fold[mark] if sharing[mark] == 1 or out_of_fold[mark] == ANY else NONE
        for rows in sorted(trained_lengths[mark], reverse=True):
            if (
                rows <= lengths[life]
                and (key := _lengthened(lives, life, mark, rows)) in out_of_fold
            ):
                return out_of_fold[key]
        return ANY

    return np.array([judge(life, mark) for life, mark in enumerate(marks)])


def _lengthened(lives: Lives, life: int, mark: str, rows: int) -> str:
    own = slice(lives.starts[life], lives.starts[life] + rows)
    return f"{mark}-{rows}-{digest(lives.age[own], lives.values[own])}"
