"""Item response models: one likelihood and one estimator for the PCM, RSM, GPCM and GRM, with facets."""
