"""Trains, calibrates, evaluates and publishes the bundles that tilehalo serves."""

import os

# Read when TensorFlow is imported. Its start-up notes say nothing that a user can act on, and oneDNN, which
# always prints one, gains little on matrices this small.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
