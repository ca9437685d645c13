"""Recognises the lives that a model was trained on, also once they have gone on for longer.

A fingerprint is a digest of a life's first rows. Where several lives share that, it is extended to
`PREFIX-ROWS-DIGEST`, with the number and a digest of all the rows that the life had in training.
"""

import collections
from collections.abc import Mapping

import numpy as np

from maintlog.rul.data.lives import Lives, digest, stratified_folds
from maintlog.rul.method import ALL_MEMBERS, NO_MEMBER

_PREFIX_ROWS = 10  # Runs store fingerprints of this many.


def unique_fingerprints(lives: Lives) -> list[str]:
    """One for each life. Only lives whose readings are all equal share one."""
    prefixes = lives.fingerprints(_PREFIX_ROWS)
    sharing = collections.Counter(prefixes)
    lengths = np.diff(lives.starts)
    return [
        prefix if sharing[prefix] == 1 else _extended(lives, life, prefix, lengths[life])
        for life, prefix in enumerate(prefixes)
    ]


def assign_folds(lives: Lives, folds: int, generator: np.random.Generator) -> np.ndarray:
    """`[L]` stratified folds, in which lives that cannot be told apart stay together."""
    fingerprints = unique_fingerprints(lives)
    _, first_of_group, group = np.unique(fingerprints, return_index=True, return_inverse=True)
    return stratified_folds(lives.failed, folds, generator)[first_of_group][group]


def find_out_of_fold(members: Mapping[str, int], lives: Lives) -> np.ndarray:
    """`[L]`: each life's out-of-fold member, given the `members` of training by fingerprint."""
    trained_lengths: dict[str, set[int]] = collections.defaultdict(set)
    for fingerprint in members:
        prefix, *extension = fingerprint.split("-")
        if extension:
            trained_lengths[prefix].add(int(extension[0]))
    prefixes = lives.fingerprints(_PREFIX_ROWS)
    sharing = collections.Counter(prefixes)
    lengths = np.diff(lives.starts)

    def member_of(life: int, prefix: str) -> int:
        if prefix in members:
            ambiguous = sharing[prefix] > 1 and members[prefix] != ALL_MEMBERS
            return NO_MEMBER if ambiguous else members[prefix]
        possible_lengths = [rows for rows in trained_lengths[prefix] if rows <= lengths[life]]
        for rows in sorted(possible_lengths, reverse=True):
            if (fingerprint := _extended(lives, life, prefix, rows)) in members:
                return members[fingerprint]
        return ALL_MEMBERS

    return np.array([member_of(life, prefix) for life, prefix in enumerate(prefixes)])


def _extended(lives: Lives, life: int, prefix: str, rows: int) -> str:
    own = slice(lives.starts[life], lives.starts[life] + rows)
    return f"{prefix}-{rows}-{digest(lives.age[own], lives.values[own])}"
