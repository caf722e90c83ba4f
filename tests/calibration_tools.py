"""What the tests of calibrate, score and compare share."""

import numpy as np
import pandas as pd
from scipy.special import softmax

import scalegauge as sg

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


NODES = np.linspace(-7, 7, 141)


def log_chances(result, frame, items, nodes=NODES):
    """(rows, items, categories, nodes), from the printed steps and any raters' effects. Items are equally long."""
    shifts = np.zeros(len(frame))
    if "facets" in result.tables:
        shifts = frame["rater"].map(result.tables["facets"].set_index("level")["estimate"]).to_numpy(float)
    distinct, row = np.unique(shifts, return_inverse=True)
    tables = [[chances(result, item, nodes - shift).T for item in items] for shift in distinct]
    return np.log(tables)[row]


def log_likelihoods(result, frame, items, nodes=NODES):
    """(rows, items, nodes), for answers from 1; 0 for a blank."""
    scores = (frame[items] - 1).to_numpy()
    picked = np.take_along_axis(
        log_chances(result, frame, items, nodes), np.nan_to_num(scores).astype(int)[..., None, None], 2
    )
    return picked[:, :, 0] * ~np.isnan(scores)[..., None]


def with_halo(sd, n_persons=200, n_items=4, seed=1, thetas=None):
    """Two of five equally severe raters, each with an impression of the person. `thetas` may differ by item."""
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(n_persons), 2)
    thetas = rng.normal(size=(n_persons, 1)) if thetas is None else thetas
    seen = thetas[person] + rng.normal(0, sd, (len(person), 1)) - np.linspace(-0.5, 0.5, n_items)
    odds = softmax(np.arange(4) * seen[..., None] - np.cumsum([0, -1.5, 0, 1.5]), axis=-1)
    frame = pd.DataFrame(1 + (rng.random((*seen.shape, 1)) > odds.cumsum(axis=-1)[..., :-1]).sum(axis=-1))
    rater = rng.random((n_persons, 5)).argsort(axis=1)[:, :2].ravel()
    return frame.add_prefix("c").assign(person=person, rater=rater.astype(str), true_measure=thetas[person, 0])


def jackknifed(frame, table, unit="psu", step=0.2, **options):
    """The standard errors of a table's estimates, from moving each equal unit's weight and fitting again."""
    units = frame[unit].unique()
    weights = [1 + side * step * (frame[unit] == own) for own in units for side in (1, -1)]
    moved = np.array([column(sg.calibrate(frame.assign(w=w), weights="w", **options), table) for w in weights])
    return np.linalg.norm(moved[::2] - moved[1::2], axis=0) / (2 * step) * len(units) / (len(units) - 1)
