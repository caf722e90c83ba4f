"""The units of a crossed design, with their own effects integrated out. Their covariance is then V0.

"Unit" is a member of the larger factor and "slot" one of the smaller. Let P be the inverse of W, and E a row's
conditional covariance of its gaps. All effects are measured as P times the effect, so that a row has the precision
W - E, which differs from W only at its gaps. Matrices over all slots have the axes (items, slots, items, slots).
"""

import numpy as np

from scalegauge.arrays import Floats


class UnitTerms:
    """For each kind of unit: its rows' summed precision `known`, and the covariance `gains` of its effect once the
    slots' effects are given. `counts` are the kinds' weights, and `sizes` their numbers of rows."""

    known: Floats
    gains: Floats
    counts: Floats
    sizes: Floats
    log_determinant: float

    def _uncertainty(self, linked: Floats, around: Floats) -> tuple[Floats, Floats]:
        """What `uncertainty` returns, less the gaps' part; and each kind's posterior covariance times its count.

        A unit's total of (W - E) times the slots' effects has the posterior covariance `around`, and `linked` with the
        plain total of those effects. Both are summed over each kind.
        """
        counts, gains = self.counts[:, None, None], self.gains
        kept = np.eye(gains.shape[1]) - self.known @ gains
        posterior = counts * gains + gains @ around @ gains
        by_unit = kept @ (counts * self.known - around @ kept.swapaxes(1, 2))
        by_row = self.sizes[:, None, None] * posterior - 2 * linked @ gains
        return np.array([by_unit.sum(axis=0), by_row.sum(axis=0), np.zeros(gains.shape[1:])]), posterior
