"""Levels between cut points, as functions on evenly spaced nodes.

A sum over nodes cannot follow the jump at a cut. But a posterior is smooth, so its values at the nodes fix it between
them too (sinc interpolation), and its integral up to a cut is again a weighted sum over the nodes.
"""

import numpy as np
from scipy.special import sici

from scalegauge.arrays import Floats


def level_weights(nodes: Floats, cuts: Floats) -> Floats:
    """Levels x nodes: what turns a posterior over the nodes into the chance of each level."""
    return np.diff(weights_below(nodes, cuts), axis=0, prepend=0, append=1)


def weights_below(nodes: Floats, cuts: Floats) -> Floats:
    """Cuts x nodes: what turns a posterior over the nodes into the chance of lying below each cut."""
    return 0.5 + sici(np.pi * _distances(nodes, cuts))[0] / np.pi


def density_weights(nodes: Floats, cuts: Floats) -> Floats:
    """Cuts x nodes: what turns a posterior over the nodes into its density at each cut."""
    return np.sinc(_distances(nodes, cuts)) / (nodes[1] - nodes[0])


def _distances(nodes: Floats, cuts: Floats) -> Floats:
    return (cuts[:, None] - nodes) / (nodes[1] - nodes[0])
