"""A simulation study drops each result, and its memory must come back without waiting for the garbage collector."""

import gc

import pytest

import scalegauge as sg

RUNS = {
    "calibrate": lambda: sg.calibrate(sg.simulate.raters(200), items="c*", person="person", facets="rater"),
    "reliability": lambda: sg.reliability(sg.simulate.schools(60), items="y*", cluster="school", checks=True),
}


def ours():
    return sum(str(type(each).__module__).startswith("scalegauge.") for each in gc.get_objects())


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_a_dropped_result_leaves_nothing_behind(run):
    gc.collect()
    gc.disable()
    try:
        run()
        before = ours()
        gc.collect()
        assert ours() == before
    finally:
        gc.enable()
