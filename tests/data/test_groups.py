import json

import numpy as np
import pandas as pd
import pytest

from scalegauge import InputError
from scalegauge.data import covariate_matrix, load


def table_of(cells):
    return load(pd.DataFrame({"key": cells, "other": 1}), ["key"])


@pytest.mark.parametrize(
    ("cells", "labels", "codes"),
    [
        ([10.0, 7.0, None], [7, 10], [1, 0, -1]),
        (["p10", "p2", "P1", " ", None], ["P1", "p2", "p10"], [2, 1, 0, -1, -1]),
        (["Web", "web ", "WEB", "visit"], ["visit", "Web"], [1, 1, 1, 0]),
        (["École 1", "E\u0301cole\u00a01"], ["École 1"], [0, 0]),
        (["aB3", "Ab3x", "AB3", "aBc", "AbC"], ["AB3", "aB3", "Ab3x", "AbC", "aBc"], [1, 2, 0, 4, 3]),
        ([7, "7", 7.0, "7.0", "x"], ["7", "x"], [0, 0, 0, 0, 1]),
        (["NA", "web"], ["web"], [-1, 0]),
        (["NA", "EU", "AS"], ["AS", "EU", "NA"], [2, 1, 0]),
        (pd.Categorical(["hi", "lo", None], ["lo", "mid", "hi"]), ["lo", "hi"], [1, 0, -1]),
        (pd.Categorical(["p10", "p2"]), ["p2", "p10"], [1, 0]),
        ([None, None], [], [-1, -1]),
    ],
)
def test_groups(cells, labels, codes):
    groups = table_of(cells).groups("key")
    assert (groups.labels.tolist(), groups.codes.tolist()) == (labels, codes)


def test_spellings_that_were_merged_are_named():
    assert "'Web' and 'web '" in table_of(["Web", "web ", "visit"]).notes[0]


def test_combinations():
    groups = load({"a": [2, 1, 1, None, 2], "b": list("xyxxx")}).groups("a", "b")
    assert (groups.labels.tolist(), groups.codes.tolist()) == (["1/x", "1/y", "2/x"], [2, 1, 0, -1, 2])


DAYS = pd.Series(pd.to_datetime(["2024-02-01", "2023-12-31", "2024-01-02", "2024-01-15"]))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d%b%Y",
        "%d-%b-%y",
        "%Y-%m-%dT08:30:00Z",
        "%Y-%m-%d 08:30:00+0530",
        "%m/%d/%Y 8:30 PM",
        "stamps",
        "dates",
        "zoned",
    ],
)
def test_dates_are_in_date_order_however_they_are_spelt(spelling):
    stored = {"stamps": DAYS, "dates": DAYS.dt.date, "zoned": DAYS.dt.tz_localize("Europe/Berlin")}
    table = table_of(stored.get(spelling, DAYS.dt.strftime(spelling)))
    assert table.groups("key").codes.tolist() == [3, 0, 1, 2]
    np.testing.assert_allclose(np.diff(table.times("key")), [2, 13, 17])


def test_one_day_in_two_spellings_is_one_occasion():
    assert table_of(["2024-01-31", "31/01/2024", "1 Feb 2024"]).groups("key").codes.tolist() == [0, 0, 1]


def test_dates_that_can_be_read_in_two_ways_are_refused_only_where_order_matters():
    table = table_of(["01/02/2024", "02/01/2024", "03/01/2024"])
    assert len(table.groups("key").labels) == 3
    with pytest.raises(InputError, match="day first or month first"):
        table.times("key")


def test_other_labels_of_occasions():
    assert table_of(["day 10", "Day 2"]).times("key").tolist() == [2, 10]
    assert table_of(["1:30 PM", "9:00 AM"]).groups("key").codes.tolist() == [1, 0]
    assert table_of(["pre", "post"]).times("key") is None


@pytest.mark.parametrize(
    ("cells", "message"), [([None, None], "blank"), ([1, -2], "negative"), ([0, 0], "every row"), (["a", 1], "'a'")]
)
def test_weights(cells, message):
    with pytest.raises(InputError, match=message):
        table_of(cells).weights("key")


def test_a_saved_coding_gives_new_data_the_same_terms():
    fitted = covariate_matrix(load({"age": [30, 40, 50], "region": ["west", "east", "north"]}), ["age", "region"])
    assert fitted.terms == ("age", "region=north", "region=west")
    coding = json.loads(json.dumps(fitted.coding))
    new = covariate_matrix(load({"Region": ["West", None], "age": ["20", "21"]}), coding=coding)
    np.testing.assert_array_equal(new.values, [[20, 0, 1], [21, np.nan, np.nan]])
    with pytest.raises(InputError, match="'south'"):
        covariate_matrix(load({"region": ["south"], "age": [1]}), coding=coding)


def test_a_stray_word_does_not_turn_a_number_into_a_factor():
    with pytest.raises(InputError, match="'unknown'"):
        covariate_matrix(table_of([*map(str, range(30)), "unknown"]), "key")


@pytest.mark.parametrize("dtype", [object, "string[python]"])
def test_broken_unicode_is_spelt_out(dtype):
    ids = pd.Series(["a\udcff", "a\udcfe", None, "a\udcff"], dtype=dtype)
    groups = load(pd.DataFrame({"id": ids, "q": range(4)}), ["id"]).groups("id")
    assert groups.labels.tolist() == ["a\\udcfe", "a\\udcff"]
    assert groups.codes.tolist() == [1, 0, -1, 1]
