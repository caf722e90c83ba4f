"""From estimates to errors, intervals and tests, for every engine."""
