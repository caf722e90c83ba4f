"""Every output format. Renderers lay out a `Result`, and compute nothing."""
