"""A simulated tiled player: what each way of guessing the viewport gets out of the same video and network."""
