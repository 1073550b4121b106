"""Trains, calibrates, evaluates and publishes the bundles that tilehalo serves."""
