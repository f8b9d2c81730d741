"""The threshold with the best F1 on first errors.

Axes: T traces, S steps of all the traces laid end to end, C candidate thresholds.
"""

import numpy as np
from numpy.typing import NDArray

from misstep.calibration.fitting import Flags, Floats
from misstep.evaluation.observations import NO_ERROR, Observations
from misstep.evaluation.pooled import f1_groups

_CANDIDATES = 200
_SMOOTHING = 0.06
"""As a share of the candidates. F1 is jagged, and its highest peak is mostly luck."""


class Windows:
    """A trace's first error, or its absence, is named by thresholds t with `low < t <= high`."""

    def __init__(
        self, seen: Observations, score_S: Floats, scored_S: Flags, failed_T: Flags | None = None
    ) -> None:
        error_S = seen.first_error_T[seen.trace_S]
        passing_S = np.where(scored_S, score_S, np.inf)
        before_S = (error_S == NO_ERROR) | (seen.position_S < error_S)
        self.clean_T = seen.first_error_T == NO_ERROR
        self.low_T, self.high_T = np.full((2, len(self.clean_T)), [[-np.inf], [np.inf]])
        self.low_T[~self.clean_T] = passing_S[seen.position_S == error_S]
        np.minimum.at(self.high_T, seen.trace_S[before_S], passing_S[before_S])
        if failed_T is not None:  # no threshold makes such a trace clean
            self.high_T[failed_T & self.clean_T] = -np.inf

    def hits(self, threshold: float) -> Flags:
        return np.asarray((self.low_T < threshold) & (threshold <= self.high_T))

    def best(self, among_T: Flags, file_T: NDArray[np.int64]) -> float | None:
        """None without both flawed and clean traces, or if all thresholds are alike."""
        ends = np.concatenate([self.low_T[among_T], self.high_T[among_T]])
        ends, clean_T = np.unique(ends[np.isfinite(ends)]), self.clean_T[among_T]
        if len(ends) < 2 or clean_T.all() or not clean_T.any():
            return None
        between = (ends[:-1] + ends[1:]) / 2
        taken = np.linspace(0, len(between) - 1, min(_CANDIDATES, len(between))).astype(np.int64)
        hit_CT = np.array([self.hits(one)[among_T] for one in between[taken]])
        f1_C = np.zeros(len(taken))
        for group_T in f1_groups(file_T[among_T], clean_T):
            flawed_C, clean_C = (hit_CT[:, group_T & k].mean(axis=1) for k in (~clean_T, clean_T))
            f1_C += 2 * flawed_C * clean_C / np.maximum(flawed_C + clean_C, 1e-12)
        return float(between[taken[_broad_peak(f1_C)]])


def _broad_peak(f1_C: Floats) -> int:
    """The best after smoothing, of those within a tenth of the highest."""
    place_C = np.arange(len(f1_C))
    kernel_CC = np.exp(-0.5 * ((place_C[:, None] - place_C) / (_SMOOTHING * len(f1_C))) ** 2)
    smooth_C = kernel_CC @ f1_C / kernel_CC.sum(axis=1)
    return int(np.where(f1_C >= 0.9 * f1_C.max(), smooth_C, -1).argmax())
