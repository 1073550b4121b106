import numpy as np
import pytest

from tilehalo.errors import BundleError
from tilehalo.store.bundle import SHIPPED, Bundle
from tilehalo_training.data.windows import Windows
from tilehalo_training.export import check_parity, parts, trained_values
from tilehalo_training.fit import load_network


def test_the_shipped_graphs_are_the_shipped_weights_and_no_others(viewers):
    bundle = Bundle.read(SHIPPED)
    network, graphs = load_network(bundle), bundle.graphs
    batch = Windows(viewers, viewers).draw(np.random.default_rng(1), 32, 32)
    check_parity(graphs, trained_values(parts(network), batch))
    network.decoder.to_offset.assign(network.decoder.to_offset * 1.01)
    with pytest.raises(BundleError, match=r"decoder\.onnx gives another offset"):
        check_parity(graphs, trained_values(parts(network), batch))
