"""Checks of a fitted item response model, and of the design behind it."""
