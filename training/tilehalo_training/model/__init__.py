"""The parts of the network, and the losses that train them."""
