"""Three levels: persons crossed with occasions, or rows in clusters in larger clusters."""
