"""A simulated tiled player: how much of the viewport each way of choosing tiles leaves in low quality."""
