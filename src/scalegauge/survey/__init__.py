"""Population estimates: sampling designs, non-response weights, and observed and latent outcomes."""
