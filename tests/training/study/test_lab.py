from dataclasses import replace

import pytest

from tilehalo.errors import TraceError
from tilehalo_training.presets import SMOKE
from tilehalo_training.study.lab import OTHER, Lab, sort_traces
from tilehalo_training.study.sizes import SIZES


def test_only_the_first_source_is_trained_on(viewers):
    second = [replace(trace, source="second") for trace in viewers]
    sets = sort_traces([*viewers, *second])
    assert {trace.source for trace in sets["train"]} == {viewers[0].source}
    assert {(trace.source, trace.split) for trace in sets[OTHER]} == {("second", "test")}
    with pytest.raises(TraceError, match="at most one other, not 3"):
        sort_traces([*viewers, *second, replace(viewers[0], source="third")])


def test_a_bundle_is_shared_only_by_the_same_fit(viewers, tmp_path):
    lab = Lab(tmp_path, SIZES["smoke"], 0, sort_traces(viewers))
    assert set(map(id, lab.train(0.25))) < set(map(id, lab.train(0.5)))
    place = lab.place(SMOKE, lab.train())
    assert place == lab.place(replace(SMOKE), lab.sets["train"])
    assert place != lab.place(replace(SMOKE, beta=1), lab.train())
    assert place != lab.place(SMOKE, lab.train(0.5))
    assert place != replace(lab, seed=1).place(SMOKE, lab.train())
