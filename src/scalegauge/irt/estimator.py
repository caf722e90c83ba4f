"""Marginal maximum likelihood: Newton's method on a grid of theta that is refined until the likelihood is accurate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge import progress
from scalegauge.arrays import Floats
from scalegauge.errors import FitError
from scalegauge.inference.sandwich import Sampling
from scalegauge.irt.design import Design, Specification, design_of
from scalegauge.irt.information import complete_information, missing_information
from scalegauge.irt.likelihood import Evaluation, Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.posterior import grid_for
from scalegauge.irt.starts import starting_values
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.constrained import constrained_inverse, constrained_solver
from scalegauge.numerics.matrices import Matrix
from scalegauge.numerics.newton import KeptCurvature, Solver, maximise
from scalegauge.numerics.quadrature import SPACING_PER_SD, Grid

TOLERANCE = 1e-6  # of the Newton decrement: within a thousandth of a standard error
QUADRATURE_ERROR = 0.004  # in the log-likelihood
LEAST_SD, SMALL_SD, MOST_SD = 0.01, 0.12, 25.0
MOST_SLOPE = 20.0
# The share of the missing information to subtract, and of the diagonal to add: from Newton's step, to EM's, and beyond.
FALLBACKS = (*((share, 0) for share in (1, 0.9999, 0.999, 0.99, 0.9, 0.6, 0)), (0, 0.01), (0, 1), (0, 100))
MOST_NODES = 3_000
CHEAP = 3_000_000  # patterns x parameters x nodes, below which the information is worth computing to full precision


class NoMaximum(FitError):
    """`parameters` are where the search ended, so that the caller can name what ran away."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__("The likelihood has no maximum that could be found.")
        self.parameters = parameters


@dataclass(frozen=True)
class Covariance:
    """Of the flat vector, kept as that of the free parameters."""

    design: Design
    free: Floats

    def of(self, jacobian: Matrix) -> Floats:
        """The covariance of the functions whose derivatives by the flat vector are the rows of `jacobian`."""
        rows = jacobian @ self.design.matrix
        return rows @ (rows @ self.free).T

    def errors(self, jacobian: Matrix | None = None) -> Floats:
        """Their standard errors; without a Jacobian, those of the flat vector itself."""
        rows = self.design.matrix if jacobian is None else sparse.csr_array(jacobian @ self.design.matrix)
        variances = np.zeros(rows.shape[0])
        for block in even_blocks(rows.shape[0], len(self.free) // 16):
            own = rows[block] if block.start or block.stop < len(variances) else rows
            row = np.repeat(np.arange(own.shape[0]), np.diff(own.indptr))
            variances[block] = np.bincount(row, own.data * (own @ self.free)[row, own.indices], own.shape[0])
        return np.sqrt(np.maximum(variances, 0))


@dataclass(frozen=True)
class Fit:
    """A converged fit.

    Attributes:
        information: The observed information of the flat vector, fixed parameters included.
        inverse: Its inverse under the design.
        covariance: That, or the design-based sandwich.
        is_flat: The persons do not differ: their SD is held at its floor.
    """

    evaluation: Evaluation
    design: Design
    information: Matrix
    inverse: Covariance
    covariance: Covariance
    is_flat: bool
    record: dict[str, float | int | bool]

    @property
    def parameters(self) -> Parameters:
        return self.evaluation.parameters

    @property
    def sample(self) -> Sample:
        return self.evaluation.sample

    @property
    def loglik(self) -> float:
        """Near zero it is quadratic in the SD, so its value at an SD of zero follows from the slope at the floor."""
        return self.evaluation.value - (self.evaluation.gradient[-1] / 2 if self.is_flat else 0)


def estimate(sample: Sample, given: Parameters, wanted: Specification, sampling: Sampling | None = None) -> Fit:
    """Fit the model of `given`, whose fixed parameters hold their values. With `sampling`, errors are design-based."""
    responses = sample.responses
    start = starting_values(given, wanted, sample)
    return fit_design(sample, start, design_of(start, wanted, responses.covariates.std(axis=0)), sampling)


def fit_design(sample: Sample, like: Parameters, design: Design, sampling: Sampling | None = None) -> Fit:
    """Maximise over any design, from its offset."""
    with progress.steps("Fitting") as advance:
        search = _Search(sample, like, design, advance)
        point, error = search.run()
        evaluation, design = point.evaluation, search.design
        information = complete_information(evaluation) - missing_information(evaluation, search.accuracy(5e-4))
        advance()
        inverse = constrained_inverse(_reduced(information, design), design.constraints)
    if inverse is None:
        raise NoMaximum(evaluation.parameters)
    model_based = Covariance(design, inverse)
    robust = model_based if sampling is None else Covariance(design, _sandwich(evaluation, model_based, sampling))
    record = {**search.record, "nodes": len(evaluation.nodes), "quadrature_error": error}
    return Fit(evaluation, design, information, model_based, robust, search.is_flat, record)


def _sandwich(evaluation: Evaluation, inverse: Covariance, sampling: Sampling) -> Floats:
    scores, weights = (
        (evaluation.person_scores() @ inverse.design.matrix).toarray(),
        evaluation.sample.responses.weights,
    )
    if weights is not None:
        scores *= weights[:, None]
    return inverse.free @ sampling.covariance(scores) @ inverse.free


def _reduced(information: Matrix, design: Design) -> Matrix:
    return design.transposed @ (design.transposed @ information).T


class _Point:
    def __init__(self, search: "_Search", free: Floats) -> None:
        self.search, vector = search, search.design.vector(free)
        self.evaluation = Evaluation(search.sample, search.like.with_vector(vector), search.nodes)
        self.value = self.evaluation.value + float(search.design.tilt @ vector)

    @cached_property
    def gradient(self) -> Floats:
        return self.search.design.transposed @ (self.evaluation.gradient + self.search.design.tilt)

    def curvatures(self) -> Iterable[Solver]:
        return self.search.solvers(self)


class _Search:
    """Climbs on one grid until the parameters outgrow it, then on the next."""

    def __init__(self, sample: Sample, like: Parameters, design: Design, advance: progress.Advance) -> None:
        self.sample, self.like, self.design, self.advance = sample, like, design, advance
        self.fineness, self.reach, self.is_flat = 1.0, 6.0, False
        self.nodes: Floats = np.empty(0)
        self.record: dict[str, float | int | bool] = {"iterations": 0}
        self._whole, self._try_below = design, SMALL_SD
        self._kept, self._outgrown = KeptCurvature(TOLERANCE), False

    def accuracy(self, otherwise: float) -> float:
        return (
            1e-7 if len(self.sample.patterns.weights) * self.like.places.size * len(self.nodes) < CHEAP else otherwise
        )

    def run(self) -> tuple[_Point, float]:
        free = np.zeros(self.design.matrix.shape[1])
        parameters = self.like.with_vector(self.design.offset)
        for _ in range(60):
            if self._is_flattening(parameters):
                free, parameters = self._restart(free, hold_sd=True)
            self.grid, self._outgrown = self._grid_for(parameters), False
            if (
                parameters.sd > MOST_SD
                or np.abs(parameters.slopes).max() > MOST_SLOPE
                or len(self.grid.nodes) > MOST_NODES
            ):
                break
            self.nodes = self.grid.nodes
            found = maximise(
                lambda free: _Point(self, free),
                free,
                tolerance=TOLERANCE,
                max_step=1.0,
                shortest=1e-6,
                memory=3,
                advance=self.advance,
            )
            free, parameters = found.parameters, found.point.evaluation.parameters
            self.record = found.record() | {"iterations": self.record["iterations"] + found.iterations}
            if self._outgrown:
                continue
            if not found.converged:
                break
            if self.is_flat and self._try_below > LEAST_SD and found.point.evaluation.gradient[-1] > 0:
                free, parameters = self._restart(free, hold_sd=False)
                continue
            error = abs(Evaluation(self.sample, parameters, self.grid.check_nodes).value - found.point.evaluation.value)
            if error < QUADRATURE_ERROR:
                return found.point, error
            self.fineness, self.reach = self.fineness * 0.75, self.reach * 1.2
        raise NoMaximum(parameters)

    def _is_flattening(self, parameters: Parameters) -> bool:
        return parameters.sd < self._try_below and not self.is_flat

    def _restart(self, free: Floats, hold_sd: bool) -> tuple[Floats, Parameters]:
        """Fix the SD, which is the last free parameter, at its floor; or free it again, if the likelihood rises there.

        Newton's steps in the log of the SD would take long to reach a maximum at zero.
        """
        vector, columns = self.design.vector(free), slice(-1 if hold_sd else None)
        vector[self.like.places.log_sd] = np.log(LEAST_SD if hold_sd else SMALL_SD)
        matrix, constraints = self._whole.matrix[:, columns], self._whole.constraints[:, columns]
        self.design = replace(self._whole, matrix=matrix, offset=vector, constraints=constraints)
        self.is_flat, self._kept = hold_sd, KeptCurvature(TOLERANCE)
        if not hold_sd:
            self._try_below = LEAST_SD
        return np.zeros(matrix.shape[1]), self.like.with_vector(vector)

    def _grid_for(self, parameters: Parameters) -> Grid:
        return grid_for(parameters, self.sample.patterns.responses, self.reach, self.fineness)

    def _has_outgrown(self, point: _Point) -> bool:
        parameters, evaluation = point.evaluation.parameters, point.evaluation
        means = parameters.prior_means(self.sample.patterns.responses.covariates)
        margin = min(means.min() - self.grid.low, self.grid.high - means.max())
        too_coarse = np.sqrt(evaluation.variances.min()) * 1.2 * SPACING_PER_SD * self.fineness < self.grid.spacing
        needed = self._grid_for(parameters).spacing * 1.1 if too_coarse else 0.7 * parameters.sd
        runs_away = np.abs(parameters.slopes).max() > MOST_SLOPE or self._is_flattening(parameters)
        return margin < 0.9 * self.reach * parameters.sd or needed < self.grid.spacing or runs_away

    def solvers(self, point: _Point) -> Iterable[Solver]:
        self._outgrown = self._has_outgrown(point)
        return () if self._outgrown else self._kept.solvers(point.gradient, self._fresh_solvers(point))

    def _fresh_solvers(self, point: _Point) -> Iterator[Solver]:
        """Newton's step; where the likelihood is not concave, steps that come ever nearer to EM's."""
        complete = _reduced(complete_information(point.evaluation), self.design)
        missing = _reduced(missing_information(point.evaluation, self.accuracy(0.1)), self.design)
        for share, added in FALLBACKS:
            information = complete - share * missing
            if added:
                information = information + sparse.diags_array(added * (np.abs(complete.diagonal()) + 1e-6))
            yield constrained_solver(information, self.design.constraints)
