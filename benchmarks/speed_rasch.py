"""The whole default `calibrate` from a data frame, beside Python's mirt and TAM with their item fit and person scores.

    python benchmarks/speed_rasch.py [pcm] [raters] [traits] [many-raters] [clusters PISA2015_USA.CSV]

The peers keep their default settings. Their coarse quadrature stretches the scale, so the answers are compared by the
correlation of the persons' measures, and by the log-likelihood.
"""

import resource
import sys
import time
from functools import partial
from timeit import timeit

import numpy as np
import pandas as pd
from harness import in_turns, print_header, print_row, ratio_cell, run_r, timed

import scalegauge as sg
from scalegauge.simulate.questionnaire import draw_scores

# Name: persons, items, share missing.
DESIGNS = {
    "2,500 × 60": (2_500, 60, 0),
    "100,000 × 40": (100_000, 40, 0),
    "20,000 × 40, 20% missing": (20_000, 40, 0.2),
}


def calibrated(frame, **options):
    """With the tables that the peers give too; a result makes each when it is first read."""
    result = sg.calibrate(frame, **options)
    assert all(len(result.tables[name]) for name in ("items", "persons"))
    return result


def summary(result):
    return result.tables["summary"].set_index("name")["value"]


def mirt_pcm(scores):
    import mirt

    fit = mirt.fit_mirt(scores, model="PCM", n_categories=4)
    mirt.itemfit(fit, scores)
    return fit.log_likelihood, mirt.fscores(fit, scores).theta.ravel()


def pcm():
    print_header(
        "PCM, four categories",
        "scalegauge",
        "mirt",
        "TAM",
        "Ratio to mirt",
        "Our log-likelihood less mirt's, TAM's",
    )
    for name, (n_persons, n_items, missing) in DESIGNS.items():
        frame = sg.simulate.questionnaire(n_persons, n_items, sd=1.0, missing=missing, seed=2027).filter(regex="^q") - 1
        ours, peer = partial(calibrated, frame, items="q*"), partial(mirt_pcm, frame.fillna(-1).to_numpy(int))
        result, (loglik, measures), tam = ours(), peer(), run_r("tam.R", frame)
        seconds, mirt_seconds, ratios = in_turns(ours, partial(timeit, peer, number=1), 5 if n_persons > 50_000 else 35)
        assert mirt_seconds < tam["seconds"]
        assert np.corrcoef(measures, result.tables["persons"]["estimate"])[0, 1] > 0.98
        gains = ", ".join(f"{summary(result)['loglik'] - each:+,.1f}" for each in (loglik, tam["loglik"]))
        print_row(
            name,
            f"{seconds * 1000:.0f} ms",
            f"{mirt_seconds:.2f} s",
            f"{tam['seconds']:.2f} s",
            ratio_cell(ratios),
            gains,
        )


def raters():
    from mirt import fit_mfrm
    from mirt.models.mfrm import Facet, PolytomousMFRM

    frame = sg.simulate.raters(10_000, 100, 2, n_items=5, categories=4, seed=2027)
    ours = partial(calibrated, frame, items="c*", person="person", facets="rater")
    scores = frame.filter(regex=r"^c\d").to_numpy().reshape(10_000, 10) - 1
    rater = (frame["rater"].str[1:].astype(int).to_numpy() - 1).reshape(10_000, 2).repeat(5, axis=1)

    def peer():
        model = PolytomousMFRM(5, 4, [Facet("rater", 100)], "partial_credit")
        return fit_mfrm(model, scores, {"rater": rater}, item_indices=np.tile(np.arange(5), 2))

    result, theirs = ours(), peer()
    seconds, peer_seconds, ratios = in_turns(ours, partial(timeit, peer, number=1), 35)
    difference = np.abs(result.tables["facets"]["estimate"] - theirs.facet_parameters["rater"]).max()
    assert difference < 2e-3
    print_header("Facets", "scalegauge", "mirt's fit_mfrm", "Ratio", "Largest difference in a severity")
    name = "10,000 persons, 5 criteria, 2 of 100 raters"
    print_row(name, f"{seconds * 1000:.0f} ms", f"{peer_seconds:.2f} s", ratio_cell(ratios), f"{difference:.0e}")


def traits():
    """In seconds of CPU."""
    rng, names, seconds = np.random.default_rng(2027), "abc", []
    thetas = 1.2 * rng.multivariate_normal(np.zeros(3), 0.6 + 0.4 * np.eye(3), 3000).T
    steps = np.add.outer(np.linspace(-1, 1, 8), [-1.0, 0, 1])
    frame = pd.DataFrame(
        {
            f"{name}{item}": draw_scores(rng, theta, own, 1, False)
            for name, theta in zip(names, thetas, strict=True)
            for item, own in enumerate(steps)
        }
    )
    for _ in range(9):
        start = time.process_time()
        result = calibrated(frame, items="*", subscales={name: f"{name}*" for name in names})
        seconds.append(time.process_time() - start)
    ours, tam = np.median(seconds), run_r("tam_traits.R", frame)
    difference = np.abs(result.tables["correlations"]["estimate"] - tam["correlations"]).max()
    print_header("Correlated traits", "scalegauge", "TAM", "Ratio", "Largest difference in a correlation")
    times = f"{ours * 1000:.0f} ms", f"{tam['seconds']:.1f} s", f"{tam['seconds'] / ours:.0f}×"
    print_row("3,000 persons, three traits of 8 items", *times, f"{difference:.3f}")


def many_raters():
    frame = sg.simulate.raters(36_000, 11_000, 4, n_items=9, seed=2027)
    start, cpu = time.perf_counter(), time.process_time()
    levels = sg.calibrate(frame, items="c*", person="person", facets="rater").tables["facets"]
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    truth = levels["level"].map(frame.attrs["truth"]["severities"])
    z = (levels["estimate"] - truth) / levels["se"]
    print(
        f"\n36,000 persons, 9 items, 4 of 11,000 raters: {seconds:.0f} s ({cpu:.0f} s of CPU) and "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB. The severities correlate "
        f"{truth.corr(levels['estimate']):.3f} with the truth; {(z.abs() < 1.96).mean():.1%} are within 1.96 SE."
    )


def clusters(path):
    frame = pd.read_csv(path).filter(regex="school|ST097")
    seconds, _ = timed(lambda: sg.calibrate(frame, items="ST097*", cluster="school"))
    peer = run_r("lavaan_ordinal.R", frame, 3)["seconds"]
    print_header("Two-level Rasch model", "scalegauge", "lavaan's two-level WLSMV", "Ratio")
    print_row("PISA 2015, five items", f"{seconds * 1000:.0f} ms", f"{peer:.1f} s", f"{peer / seconds:.0f}×")


if __name__ == "__main__":
    words = sys.argv[1:] or ["pcm", "raters"]
    for word, job in {"many-raters": many_raters, "pcm": pcm, "raters": raters, "traits": traits}.items():
        if word in words:
            job()
    if "clusters" in words:
        clusters(words[-1])
