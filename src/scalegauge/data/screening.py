"""Checks on the answers themselves."""

from collections.abc import Sequence

from scalegauge.arrays import Floats


def against_the_rest(items: Sequence[str], values: Floats, reversed_items: Sequence[str] = ()) -> tuple[str, ...]:
    """A note that names the items which fall as the others rise. `values` is rows x items, with NaN for blanks."""
    return ()
