"""Decide how much of a fitted noise the data identify.

Noisy labels show only the product of Q and the class probabilities, so the likelihood can explain a
classifier's own mistakes as wrong labels. Two tests guard against that.

- A flip rate is *supported* if the anchors show it, and either the features separate the class or
  the chain fits significantly better with noise than without. Classifiers correct for that noise.
- It is *identified* if, in addition, the features separate the class, errors are brief, or the
  classes that the features do separate have similar rates. Only that noise changes labels.
"""

from typing import NamedTuple

import numpy as np

from ._anchors import find_anchors
from ._label_chain import LONG_PERSISTENCE, LabelChain
from ._scored_labels import ScoredLabels

_SAMPLE_ENTRIES = 2**18
# Above this skill, disagreement with a class's anchors is evidence of wrong labels by itself.
_SEPARABLE_SKILL = 0.82
# Below this skill, the features say too little about a class to corroborate or assess anything.
MIN_SKILL = 0.4
# Up to this persistence, a run of errors averages at most two steps, and so resembles no true run.
_BRIEF_PERSISTENCE = 0.5
# How far a fitted flip rate may exceed what the class's own anchors show, and the cleanest class's.
_OWN_ANCHOR_MARGIN, _OTHER_ANCHOR_MARGIN = 2.0, 4.0
# A flip rate of exactly 0 would leave the labels unranked.
MIN_SHARE = 1e-3


class ClassAssessment(NamedTuple):
    """What held-out scores show about each true class."""

    skill: np.ndarray  # the share of the class indicator's variance that the scores explain
    rate: np.ndarray  # the mean fitted flip rate at the class's anchors
    n_anchors: np.ndarray
    n_disagreements: np.ndarray  # among the anchors
    is_separable: np.ndarray  # whether the features alone identify the class's errors

    def compute_supported_share(self, is_significant: bool, persistence: float) -> np.ndarray:
        """Return the share of each flip rate that is supported."""
        # Only the features distinguish a burst of errors from a true run.
        min_skill = MIN_SKILL if persistence > LONG_PERSISTENCE else MIN_SKILL / 4
        is_significant &= persistence <= _BRIEF_PERSISTENCE or self.skill.max() > min_skill
        limit = (_OWN_ANCHOR_MARGIN * self.n_disagreements + 1) / (self.n_anchors + 1)
        share = np.minimum(limit / self.rate, self.is_separable | is_significant)
        return np.asarray(share.clip(min=MIN_SHARE))

    def compute_identified_share(self, persistence: float) -> np.ndarray:
        """Return the share of each supported flip rate that is identified."""
        share = 1.0 * (self.is_separable | (persistence <= _BRIEF_PERSISTENCE))
        if (is_skilled := self.skill > MIN_SKILL).any():
            min_rate = (self.n_disagreements / self.n_anchors.clip(min=1))[is_skilled].min()
            share = np.maximum(share, _OTHER_ANCHOR_MARGIN * min_rate / self.rate)
        share[(self.rate < MIN_SHARE) & ~self.is_separable] = 0
        return np.asarray(share.clip(MIN_SHARE, 1))


def assess_classes(scored: ScoredLabels, chain: LabelChain, Q: np.ndarray) -> ClassAssessment:
    """Compare a fitted chain with the anchors of a sample of the labelled steps."""
    sample = scored.drop_missing().sample_windows(_SAMPLE_ENTRIES // scored.n_classes)
    prior = chain.predict_proba(sample)
    shares = prior.mean(axis=0)
    label_counts = np.bincount(sample.labels, minlength=sample.n_classes)
    is_anchor = find_anchors(sample, np.minimum(label_counts, prior.sum(axis=0)))
    steps, classes = np.nonzero(is_anchor & ~sample.trusted[:, None])
    n_anchors, n_disagreements, n_expected = (
        np.bincount(classes, weights, sample.n_classes)
        for weights in (
            None,
            sample.labels[steps] != classes,
            1 - Q[sample.knots[steps], classes, classes],
        )
    )
    skill = prior.var(axis=0) / (shares * (1 - shares) + 1 / len(sample))
    # The fit can trade skill against noise, the more freely the fewer independent anchors it has.
    margin = 2 * (1 - skill) * np.sqrt(chain.dispersion / n_anchors.clip(min=1))
    rate = n_expected / n_anchors.clip(min=1) + 1e-9
    return ClassAssessment(
        skill, rate, n_anchors, n_disagreements, skill - margin > _SEPARABLE_SKILL
    )
