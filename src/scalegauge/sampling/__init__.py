"""A table's columns to a checked sampling design, and to subgroups."""
