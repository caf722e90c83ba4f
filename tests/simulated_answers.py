"""A small simulated questionnaire, for the tests of reading."""

import numpy as np
import pandas as pd

ITEMS = ["q1", "q2", "q3", "q4"]
WORDS = ["Never", "Rarely", "Sometimes", "Often", "Always"]


def likert(rows=120, items=4, seed=0):
    """Answers from 1 to 5 with one common factor, in schools of 8."""
    random = np.random.default_rng(seed)
    values = np.clip(np.rint(3 + random.normal(size=(rows, 1)) + 0.7 * random.normal(size=(rows, items))), 1, 5)
    frame = pd.DataFrame(values.astype(int), columns=[f"q{number + 1}" for number in range(items)])
    return frame.assign(school=np.arange(rows) // 8)
