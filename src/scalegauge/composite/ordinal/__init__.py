"""Reliability of a sum of ordered categories, under a probit factor model."""
