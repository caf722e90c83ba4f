"""Analyse each scale in each group. One that cannot be analysed gets a note, and the others go on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.contents import Columns, LazyColumns, RowScores, summary_section
from scalegauge.data import Table, limits, wide_answers
from scalegauge.data.answers import AnswerOptions, item_index
from scalegauge.data.cells import written
from scalegauge.errors import InputError, ScalegaugeError
from scalegauge.numerics.parallel import parallel_map
from scalegauge.results import Result
from scalegauge.verbs.part import MOST_FINDINGS, Part
from scalegauge.verbs.reliability.joint import Factors, between_scales, factors_of
from scalegauge.verbs.reliability.keys import Keys
from scalegauge.verbs.reliability.model import check_correlated, fitted_case
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import prepare
from scalegauge.verbs.reliability.stacking import Outcome, score_columns, stacked
from scalegauge.verbs.reliability.topics import described
from scalegauge.verbs.reliability.topics.scales import own_row
from scalegauge.words import count, listing, reversal_sentence, scoring_sentences

MOST_GROUPS = 2_000


@dataclass(frozen=True)
class _Job:
    """One scale in one group. `names` are the columns that tell its lines from the others'."""

    names: Mapping[str, str]
    items: Sequence[str]
    values: Floats
    ends: Mapping[str, tuple[float, float]]
    keys: Keys
    answered: Sequence[str]  # the items that any group answered
    reversed: Sequence[str]
    factors: Mapping[str, Factors] = field(default_factory=dict)  # of each scale, where the job joins several
    carried_over: float = 0.0  # their average


def analyse_scales(
    table: Table, scales: Mapping[str, Sequence[str]], request: Request, reading: AnswerOptions
) -> Result:
    reading["items"] = list(dict.fromkeys(item for own in scales.values() for item in own))
    reading["whole_numbers"], reading["check_direction"] = request.ordinal, False
    reading["scales"] = list(scales.values()) if len(scales) > 1 else []
    answers = wide_answers(table, **reading)
    notes, jobs = list(answers.notes), []
    every = Keys.of(answers.table, request, answers.items)
    notes += every.time_notes
    if request.subscales:
        index = item_index(table, answers.items, reading.get("long"))
        request = replace(request, subscales={name: index.select(own) for name, own in request.subscales.items()})
    groups = {name: every.take(rows) for name, rows in _groups(answers.table, request.by, every.cluster_names, notes)}
    for name, patterns in scales.items():
        items, values = answers.items, answers.values
        if len(scales) > 1:
            items = tuple(item_index(table, answers.items, reading.get("long")).select(patterns))
            values = values[:, [answers.items.index(item) for item in items]]
        answered = np.array(items)[~np.isnan(values).all(axis=0)].tolist() if groups else []
        turned = [item for item in answers.reversed if item in items]
        for group, own in (groups or {"": every}).items():
            names = {column: key for column, key in (("scale", name), ("group", group)) if key}
            jobs.append(_Job(names, items, values[own.rows] if group else values, answers.ends, own, answered, turned))
    if (request.min_answered or 0) > (longest := max(len(job.items) for job in jobs)):
        raise InputError(f"--min-answered is {request.min_answered}, but a score has only {count(longest, 'item')}.")
    check_correlated(request.correlated, list({job.items for job in jobs}))
    if jobs[0].names:
        outcomes = parallel_map(partial(_attempt, _analysed, request), jobs, "Scales and groups")
        joint_jobs = list(_joint_jobs(jobs, outcomes))
        joint = parallel_map(partial(_attempt, _related, request), joint_jobs, "Correlations") if joint_jobs else []
        part, rows = stacked(outcomes, joint, every), every.rows
    else:
        outcome = _analysed(request, jobs[0])
        part, rows = outcome.part, outcome.rows
    line = np.full(len(every.rows) + 1, -1)
    line[rows] = np.arange(len(rows))
    findings = (*part.quotes, *part.findings, *part.remarks)
    kind = " in a diary" if request.time else ("", " at two levels", " at three levels")[len(request.cluster)]
    return Result(
        title=f"Reliability{' of ordered categories' * request.ordinal}{kind}{' (Bayesian)' * bool(part.draws)}",
        sections=tuple(part.sections),
        findings=findings[:MOST_FINDINGS],
        cautions=(*findings[MOST_FINDINGS:], *notes, *part.cautions),
        methods=" ".join([*part.methods, *scoring_sentences(answers.key, reading.get("recode")), *part.results]),
        provenance=part.provenance,
        curves=part.curves,
        draws=tuple(part.draws),
        row_scores=RowScores(table, "scores", LazyColumns(partial(score_columns, part)), line[answers.position]),
    )


def _groups(table: Table, columns: Sequence[str], clusters: Sequence[str], notes: list[str]) -> list[tuple[str, Ints]]:
    """Each group's label and rows."""
    if not columns:
        return []
    names, groups = [table.name(column) for column in columns], table.groups(*columns)
    if len(names) == 1 and names[0] in clusters:
        raise InputError(
            f"Column '{names[0]}' is both --by and --cluster, which leaves one cluster in each group. Leave out one."
        )
    limits.at_most(MOST_GROUPS, len(groups.labels), f"groups of {listing(names)}", "Check the columns of --by.")
    if not len(groups.labels):
        raise InputError(f"{listing(names, last='or')} is blank in every row. Check the columns of --by.")
    blank, *rows = np.split(np.argsort(groups.codes, kind="stable"), np.cumsum(np.bincount(groups.codes + 1))[:-1])
    if len(blank):
        notes.append(f"Left out {count(len(blank), 'row')} in which {listing(names, last='or')} is blank.")
    return [(f"{'/'.join(names)}={written(label)}", own) for label, own in zip(groups.labels, rows, strict=True)]


def _joint_jobs(jobs: Sequence[_Job], outcomes: Sequence[Outcome]) -> Iterator[_Job]:
    """For each group, all its scales that could be analysed."""
    by_group: dict[str, list[tuple[_Job, Outcome]]] = {}
    for job, outcome in zip(jobs, outcomes, strict=True):
        if outcome.factors:
            by_group.setdefault(job.names.get("group", ""), []).append((job, outcome))
    for group, own in by_group.items():
        if len(own) > 1:
            factors = {job.names["scale"]: each.factors for job, each in own}
            used = {item for each in factors.values() for items in each for item in items}
            columns = {item: job.values[:, at] for job, _ in own for at, item in enumerate(job.items) if item in used}
            names, values = {"group": group} if group else {}, np.array(list(columns.values())).T
            job = replace(own[0][0], names=names, items=list(columns), values=values, factors=factors)
            yield replace(job, carried_over=fmean(each.carried_over for _, each in own))


def _related(request: Request, job: _Job) -> Outcome:
    every = prepare(job.items, job.values, job.ends, job.keys, request)
    return Outcome(job.names, between_scales(every, job.factors, job.carried_over, request), every.rows)


def _attempt(analyse: Callable[[Request, _Job], Outcome], request: Request, job: _Job) -> Outcome:
    try:
        return analyse(request, job)
    except ScalegaugeError as error:
        what = "The scales have no correlations, since together they could" if job.factors else "Could"
        note = f"{what} not be analysed: {' '.join(str(error).splitlines())}"
        return Outcome(job.names, Part(findings=[note]), job.keys.rows[:0], error=error)


def _analysed(request: Request, job: _Job) -> Outcome:
    scale = prepare(job.items, job.values, job.ends, job.keys, request)
    case = fitted_case(scale, request, job.reversed)
    topics, lacking = described(case), [item for item in scale.unanswered if item in job.answered]
    shorter = (
        f"Without {listing(lacking)} this group's results describe a shorter sum than the others', so its scores are "
        "left blank. To compare the groups, name only the items that all answered."
    )
    rows = Part(
        cautions=[*scale.notes, *[shorter] * bool(lacking)],
        provenance={"rows_used": len(scale.rows), "rows_left_out": scale.n_left_out},
    )
    closing = Part(
        sections=[replace(summary_section({}), columns=LazyColumns(partial(_summary, topics)))],
        results=[reversal_sentence(job.reversed)] * bool(job.reversed),
    )
    part = Part.joined([rows, topics, own_row(case) if job.names else Part(), closing])
    factors = factors_of(case) if "scale" in job.names else ()
    return Outcome(
        job.names,
        part,
        scale.rows,
        is_comparable=not lacking,
        factors=factors,
        nouns=case.nouns,
        carried_over=case.analysis.carried_over,
    )


def _summary(topics: Part) -> Columns:
    later = {name: value for lines in topics.later_summary for name, value in lines().items()}
    return summary_section({**topics.summary, **later}).columns
