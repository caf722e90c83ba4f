"""Latent distributions. Each chooses its grids and carries out the E-step; `estimator.py` fits any of them."""
