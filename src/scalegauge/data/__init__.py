"""From a file or a data frame to checked arrays. The input is never modified."""

from scalegauge.data.answers import Answers, Entries, long_answers, outcome_values, wide_answers
from scalegauge.data.cells import Codes
from scalegauge.data.covariates import Covariates, covariate_matrix
from scalegauge.data.diary import Stacked, stack_occasions
from scalegauge.data.direction import against_the_rest
from scalegauge.data.groups import Groups
from scalegauge.data.load import load
from scalegauge.data.table import Table

__all__ = [
    "Answers",
    "Codes",
    "Covariates",
    "Entries",
    "Groups",
    "Stacked",
    "Table",
    "against_the_rest",
    "covariate_matrix",
    "load",
    "long_answers",
    "outcome_values",
    "stack_occasions",
    "wide_answers",
]
