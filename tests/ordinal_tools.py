"""The ordinal engine's objects, straight from answers."""

import numpy as np

from scalegauge.composite.layouts import Clusters, Layout
from scalegauge.composite.ordinal.crosstabs import Categories, Crosstabs
from scalegauge.composite.ordinal.dwls import DWLS
from scalegauge.composite.sample import Sample


def dwls(answers, cluster=None, weights=None):
    answers = np.asarray(answers, float)
    layout = Layout(len(answers), weights) if cluster is None else Clusters(cluster, weights)
    return DWLS(Sample.of(answers), layout, Crosstabs(Categories.of(answers), cluster, weights))
