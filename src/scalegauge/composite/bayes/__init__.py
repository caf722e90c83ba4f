"""The posterior of a covariance structure, under the same marginal likelihoods as the maximum likelihood fits."""
