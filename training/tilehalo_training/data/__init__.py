"""Where training data comes from, and how it is cut into windows."""
