"""What the tests of calibrate, score and compare share."""

import numpy as np
from scipy.special import softmax

RATED = {"person": "person", "items": "c*", "facets": "rater"}


def summary(result):
    return result.tables["summary"].set_index("name")["value"]


def column(result, table, name="estimate"):
    return result.tables[table][name].to_numpy(float)


def says(result, *words):
    return any(all(word in note for word in words) for note in result.notes)


def chances(result, item, locations):
    """(locations, categories): the partial credit model, from the printed steps."""
    steps = result.tables["steps"].query("item == @item")["estimate"].to_numpy()
    logits = np.cumsum(np.subtract.outer(np.asarray(locations, float), steps), axis=1)
    return softmax(np.pad(logits, ((0, 0), (1, 0))), axis=1)


def expectation(result, item, locations):
    """The expected score from 0, and its variance."""
    own = chances(result, item, locations)
    scores = np.arange(own.shape[1])
    return own @ scores, own @ scores**2 - (own @ scores) ** 2
