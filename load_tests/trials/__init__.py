"""One module for each trial: `python -m load_tests NAME`."""
