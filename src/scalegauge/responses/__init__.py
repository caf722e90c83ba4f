"""From a table to the responses of an item response model, alike for `calibrate`, `score` and `estimate`."""
