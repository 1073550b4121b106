"""Figures of an exported bundle, measured through the service's own model."""
