import re

import pytest

import scalegauge as sg
from scalegauge.references import cited_in


def test_a_second_author_does_not_bring_in_a_work_of_their_own():
    [work] = cited_in("Fit was judged by mean squares (Wright & Masters, 1982).")
    assert work.startswith("Wright")


@pytest.mark.parametrize(
    "analyse",
    [
        lambda: sg.reliability(sg.simulate.schools(40), items="y*"),
        lambda: sg.reliability(sg.simulate.schools(40), items="y*", cluster="school"),
        lambda: sg.reliability(sg.simulate.ordered(40), items="y*", cluster="school", ordinal=True),
        lambda: sg.reliability(sg.simulate.diary(40), items="y*", cluster="person", time="day"),
        lambda: sg.reliability(sg.simulate.subscales(200), items="*"),
        lambda: sg.reliability(sg.simulate.subscales(200), subscales={"a": "a*", "b": "b*"}),
        lambda: sg.calibrate(sg.simulate.questionnaire(200), items="q*", checks=True, dif="group", measure="wle"),
    ],
)
def test_every_year_in_the_methods_has_its_reference(analyse):
    result = analyse()
    cited = set(re.findall(r"[ (]((?:19|20)\d\d)[);]", result.methods))
    assert cited
    assert cited == {re.search(r"\((\d{4})\)", work)[1] for work in result.references}
