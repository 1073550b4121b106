"""Other model servers around our predictor. They run in an environment of their own."""
