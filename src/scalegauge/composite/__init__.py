"""Reliability of sum scores: covariance structures, likelihoods and coefficients."""
