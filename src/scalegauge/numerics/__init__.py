"""Numerical tools that know nothing of questionnaires."""
