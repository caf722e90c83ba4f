"""Is the quoted coefficient right when nobody names the factors? Bias and coverage, beside the one-factor omega.

python benchmarks/study_factors.py [SAMPLES [JOBS [SCENARIO ...]]]
"""

import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from harness import print_header, print_row
from scipy.linalg import toeplitz
from scipy.special import ndtri

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map, workers

CUTS = ndtri(np.cumsum([0.4, 0.27, 0.17, 0.1]))  # five skewed categories


@dataclass(frozen=True)
class Scenario:
    """Between clusters, `between` is the factors' number and correlation, and `strength` and `tilt` the loadings."""

    factors: int
    per_factor: int
    correlation: float
    n: int
    size: int = 0
    between: tuple[int, float] | None = None
    tilt: float = 0.0
    strength: float = 0.6
    cross: float = 0.0
    likert: bool = False
    opposite: bool = False
    missing: float = 0.0
    ordinal: bool = False
    layout: str = ""
    autocorrelation: float = 0.0

    def roots(self, is_between):
        """Of a level's true and residual covariances."""
        n_items = self.factors * self.per_factor
        factors, correlation = self.between if is_between and self.between else (self.factors, self.correlation)
        pattern = np.kron(np.eye(factors), np.ones((n_items // factors, 1)))
        pattern = pattern * np.resize(np.linspace(0.55, 0.8, self.per_factor), n_items)[:, None]
        pattern[:: self.per_factor] += self.cross * np.roll(pattern[:: self.per_factor] > 0, 1, axis=1)
        true = pattern @ np.linalg.cholesky(correlation + (1 - correlation) * np.eye(factors))
        if is_between:
            return self.strength * true * (1 + self.tilt * np.resize([1, -1], n_items))[:, None], np.full(n_items, 0.2)
        return true, np.sqrt(1 - (true**2).sum(axis=1))

    def parts(self, rng, n, is_between):
        true, residual = self.roots(is_between)
        return rng.standard_normal((n, true.shape[1])) @ true.T, rng.standard_normal((n, len(true))) * residual

    def answers(self, latent):
        """With `opposite`, every other item is skewed the other way."""
        signs = np.resize([1, -1] if self.opposite else 1, latent.shape[1])
        if not self.likert:
            return latent
        return 3.0 + signs * (np.searchsorted(CUTS, signs * latent / latent.std(axis=0).mean()) - 2)

    @property
    def over_days(self):
        return toeplitz(self.autocorrelation ** np.arange(self.size or 1))

    def truth(self):
        """Each variance is the covariance of two sums that share just that part."""
        rng, n = np.random.default_rng(0), 400_000
        levels = [True, False] if self.size else [False]
        own, other = ([part for level in levels for part in self.parts(rng, n, level)] for _ in range(2))
        if not self.likert:
            shares = [
                (np.atleast_2d(root).sum(axis=0) ** 2).sum() if root.ndim > 1 else root @ root
                for level in levels
                for root in self.roots(level)
            ]

        def given(*shared):
            if not self.likert:
                return sum(shares[at] for at in shared)
            twin = sum(own[at] if at in shared else other[at] for at in range(len(own)))
            return np.cov(self.answers(sum(own)).sum(axis=1), self.answers(twin).sum(axis=1))[0, 1]

        if not self.size:
            return {"sum": given(0) / given(0, 1)}
        true, between, both, total = given(0), given(0, 1), given(0, 2), given(0, 1, 2, 3)
        lasting = (both - true) * (self.over_days.mean() - 1 / self.size)
        lost = lasting / (1 - 1 / self.size)  # what centring takes from a factor that is autocorrelated
        found = {"sum": both / total, "cluster_mean": true / (between + (total - between) / self.size + lasting)}
        return found | {"centred": (both - true - lost) / (total - between - lost)}

    def analysed(self, seed):
        rng, size = np.random.default_rng([15, seed]), self.size or 1
        cluster, member = np.divmod(np.arange(self.n * size), size)
        true, residual = self.parts(rng, len(cluster), False)
        latent = (np.linalg.cholesky(self.over_days) @ true.reshape(self.n, size, -1)).reshape(true.shape) + residual
        if self.size:
            latent += sum(self.parts(rng, self.n, True))[cluster]
        values = self.answers(latent)
        values[rng.random(values.shape) < self.missing] = np.nan
        frame = pd.DataFrame(values).add_prefix("y").assign(cluster=cluster, day=member, part=member // 3)
        keys = {
            "": {"cluster": "cluster"},
            "diary": {"cluster": "cluster", "time": "day"},
            "three": {"cluster": ["cluster", "part"]},
        }
        tables = sg.reliability(
            frame, items="y*", ordinal=self.ordinal, **keys[self.layout] if self.size else {}
        ).tables
        one_factor = tables["coefficients"].set_index("name")["estimate"]
        quoted = tables["headline"]
        plain = quoted["name"].str.replace("_total|_ar|_adj", "", regex=True)
        return quoted.assign(omega=one_factor[plain].to_numpy())


SCENARIOS = {
    "1 factor, 120 rows": Scenario(1, 10, 0, 120),
    "1 factor, skewed, gaps": Scenario(1, 8, 0, 300, likert=True, missing=0.05),
    "1 factor, opposite skews": Scenario(1, 8, 0, 500, likert=True, opposite=True),
    "1 factor, ordinal": Scenario(1, 8, 0, 300, likert=True, ordinal=True),
    "2 factors at .7, 200 rows": Scenario(2, 4, 0.7, 200),
    "2 factors of 3 items": Scenario(2, 3, 0.3, 300),
    "4 factors of 2 items": Scenario(4, 2, 0.4, 400),
    "3 factors at .15": Scenario(3, 4, 0.15, 400),
    "4 factors, cross-loadings, gaps": Scenario(4, 4, 0.3, 400, cross=0.3, missing=0.1),
    "5 factors at .6": Scenario(5, 4, 0.6, 500),
    "8 facets at .8, 3,000 rows": Scenario(8, 3, 0.8, 3000),
    "5 factors, skewed, gaps": Scenario(5, 5, 0.2, 500, likert=True, missing=0.05),
    "3 factors, ordinal, gaps": Scenario(3, 4, 0.3, 400, likert=True, ordinal=True, missing=0.03),
    "two levels, 1 factor": Scenario(1, 6, 0, 50, 10),
    "two levels, 1 factor, 30 clusters": Scenario(1, 6, 0, 30, 10),
    "two levels, 1 factor, 30 weak clusters": Scenario(1, 6, 0, 30, 10, strength=0.35),
    "two levels, 1 factor, skewed": Scenario(1, 6, 0, 100, 8, likert=True),
    "two levels, other loadings": Scenario(1, 6, 0, 100, 10, tilt=0.6),
    "two levels, 3 within and 1 between": Scenario(3, 4, 0.3, 100, 10, between=(1, 0), missing=0.02),
    "two levels, 1 within and 2 between": Scenario(1, 8, 0, 100, 10, between=(2, 0.1)),
    "two levels, 2 factors, skewed, 50 clusters": Scenario(2, 4, 0.3, 50, 12, likert=True, tilt=0.3),
    "two levels, 2 factors, 30 clusters": Scenario(2, 4, 0.3, 30, 15, missing=0.02),
    "two levels, 2 factors, ordinal, 40 clusters": Scenario(2, 4, 0.3, 40, 10, likert=True, ordinal=True),
    "two levels, 2 factors, ordinal": Scenario(2, 4, 0.3, 100, 10, likert=True, ordinal=True),
    "diary, 2 factors": Scenario(2, 4, 0.5, 100, 12, between=(2, 0.0), layout="diary"),
    "diary, 2 factors, autocorrelated": Scenario(2, 4, 0.2, 100, 14, layout="diary", autocorrelation=0.4),
    "diary, 2 factors, autocorrelated, 40 persons": Scenario(2, 4, 0.2, 40, 14, layout="diary", autocorrelation=0.4),
    "three levels, 2 factors": Scenario(2, 4, 0.3, 80, 12, layout="three"),
}


def _other_coefficients(design, is_named, seed):
    frame = sg.simulate.subscales(**design, missing=0.02, seed=seed)
    parts, cluster = frame.attrs["subscales"], "school" if "school" in frame else None
    items = {"subscales": parts} if is_named else {"items": [item for own in parts.values() for item in own]}
    found = sg.reliability(frame, cluster=cluster, **items).tables["coefficients"]
    return found.assign(truth=found["name"].map(frame.attrs["truth"])).dropna(subset="truth")


def general_factor(samples):
    print_header("Design", "Subscales", "Coefficient", "Bias", "Coverage")
    for name, design in {"400 rows": {"n": 400}, "100 clusters of 10": {"n": 100, "size": 10}}.items():
        for is_named in (False, True):
            found = pd.concat(parallel_map(partial(_other_coefficients, design, is_named), range(samples), name))
            for coefficient, own in found.groupby("name", sort=False):
                bias, covers = (own["estimate"] - own["truth"]).mean(), own["truth"].between(own["lower"], own["upper"])
                print_row(name, "named" if is_named else "found", coefficient, f"{bias:+.3f}", f"{covers.mean():.1%}")


def main(samples=200, jobs=1, *chosen):
    print_header("Scenario", "Score", "Truth", "Bias", "Coverage", "Several factors", "Bias of omega")
    for name, scenario in SCENARIOS.items():
        if chosen and not any(word in name for word in chosen):
            continue
        with workers(int(jobs), None):
            found = pd.concat(parallel_map(partial(Scenario.analysed, scenario), range(int(samples)), name))
        for score, truth in scenario.truth().items():
            own = found[found["score"] == score]
            covers, several = (own["lower"] <= truth) & (truth <= own["upper"]), own["name"].str.contains("total")
            bias, plain = (f"{own[column].mean() - truth:+.3f}" for column in ("estimate", "omega"))
            print_row(name, score, f"{truth:.3f}", bias, f"{covers.mean():.1%}", f"{several.mean():.0%}", plain)
    if not chosen or "general" in chosen:
        general_factor(int(samples))


if __name__ == "__main__":
    main(*sys.argv[1:])
