import numpy as np
import pandas as pd
import pytest

from scalegauge.plain_frames import frame_of

NUMBERS = {"float": np.array([0.5, np.nan]), "int": np.arange(4)[::2], "bool": np.array([True, False])}


@pytest.mark.parametrize(
    "other", [["a", "=b"], ["a", None], [1, 2.5], "same", np.array(["a", "b"]), pd.Categorical(["a", "b"]), 3.0]
)
@pytest.mark.filterwarnings("error")
def test_a_frame_is_the_one_that_pandas_would_make(other):
    columns = {"other": other, **NUMBERS}
    pd.testing.assert_frame_equal(frame_of(columns), pd.DataFrame(columns), check_index_type=True)


def test_columns_of_unequal_length_make_no_frame():
    with pytest.raises(ValueError, match="same length"):
        frame_of({"name": ["a"], **NUMBERS})


def test_frames_do_not_share_the_name_of_their_columns():
    frame_of(NUMBERS).columns.name = "mine"
    assert frame_of(NUMBERS).columns.name is None


@pytest.mark.filterwarnings("ignore:The .future.infer_string. option")
def test_text_stays_plain_objects_where_pandas_is_told_so_as_for_reticulate():
    columns = {"name": ["a", "b"], **NUMBERS}
    frame_of(columns)
    with pd.option_context("future.infer_string", False):
        found = frame_of(columns)
    assert found["name"].dtype == found.columns.dtype == object
