"""Dates that are written as numbers, and time stamps."""

import numpy as np
import pandas as pd
import pytest

from scalegauge import InputError
from scalegauge.data import load
from scalegauge.data.occasions import occasions_of

DAYS = pd.Series(np.tile(pd.date_range("2023-12-25", "2024-03-05"), 3))
PERSON = np.repeat(range(3), 72)


def occasions(person=PERSON, **columns):
    return occasions_of(load(pd.DataFrame(columns)), list(columns), np.asarray(person))


@pytest.mark.parametrize("spelling", ["%Y%m%d", "%d%m%Y", "%m%d%Y", "%d.%m", "%A, %B %d, %Y", "%a %d/%m/%Y"])
def test_a_day_follows_a_day_across_the_end_of_a_month(spelling):
    spelt = DAYS.dt.strftime(spelling)
    [days] = occasions(day=spelt if " " in spelling else spelt.astype(float)).times
    np.testing.assert_allclose(days - days[0], np.tile(range(72), 3))


@pytest.mark.parametrize("numbers", [[1, 2, 30], [1.1, 1.2, 2.1], [0.5, 1.5, 2.5], [2019, 2020, 2022], [101, 102, 201]])
def test_other_numbers_stay_numbers(numbers):
    assert occasions([0, 0, 0], day=numbers).times[0].tolist() == numbers


def sampled(start_days=0, seed=0):
    """Five prompts a day at about 9, 13, 17, 21 and, after midnight, 1 o'clock; a quarter of them missed."""
    random = np.random.default_rng(seed)
    person, day, prompt = np.indices((30, 10, 5)).reshape(3, -1)[
        :, (random.random(1500) > 0.25) | (np.arange(1500) % 50 == 0)
    ]
    hours = 24 * (day + start_days * person) + 9 + 4 * prompt + random.uniform(-1, 1, len(day))
    return (
        person,
        day + 1,
        prompt + 1,
        pd.Series(pd.Timestamp("2024-03-25") + pd.to_timedelta(hours.round(3), "h")).dt.floor("s"),
    )


@pytest.mark.parametrize("start_days", [0, 3])
@pytest.mark.parametrize(
    "spell",
    [
        lambda stamps: {"at": stamps},
        lambda stamps: {"at": stamps.dt.strftime("%d/%m/%Y %H:%M")},
        lambda stamps: {"at": stamps.dt.strftime("%m/%d/%y %I:%M:%S %p")},
        lambda stamps: {"at": stamps.dt.strftime("%Y-%m-%dT%H:%M:%S-0800")},
        lambda stamps: {"at": stamps.astype("datetime64[s]").astype(int) + 5 * 3600},
        lambda stamps: {"at": stamps.astype("datetime64[ms]").astype(int)},
        lambda stamps: {"date": stamps.dt.strftime("%Y-%m-%d"), "clock": stamps.dt.strftime("%H:%M")},
    ],
)
def test_time_stamps_give_the_day_and_the_prompt(spell, start_days):
    person, day, prompt, stamps = sampled(start_days)
    order = np.random.default_rng(0).permutation(len(day))
    found = occasions(person[order], **{name: own[order].to_numpy() for name, own in spell(stamps).items()})
    np.testing.assert_array_equal(found.times, [day[order], prompt[order]])
    assert len(found.groups.labels) == 50
    assert "5 usual times" in found.notes[-1]


def test_stamps_of_one_answer_a_day_give_days():
    person, day, prompt, stamps = sampled()
    [days] = occasions(person[prompt == 1], at=stamps[prompt == 1]).times
    np.testing.assert_array_equal(days, day[prompt == 1])


def test_stamps_that_can_be_read_in_two_ways_are_refused():
    person, _, _, stamps = sampled()
    with pytest.raises(InputError, match="day first or month first"):
        occasions(person, at=(stamps + pd.Timedelta(days=7)).dt.strftime("%d/%m/%Y %H:%M"))


def test_the_prompt_may_be_named_before_the_day():
    person, day, prompt, _ = sampled()
    np.testing.assert_array_equal(occasions(person, beep=prompt, day=day).times, [day, prompt])
    order = np.lexsort((day, prompt, person))
    found = occasions(person[order], day=day[order], beep=prompt[order])
    np.testing.assert_array_equal(found.times, [day[order], prompt[order]])
