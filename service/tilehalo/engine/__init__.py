"""Batching, overload, reloading, a stream's state, drift and metrics. Nothing here knows of sockets."""
