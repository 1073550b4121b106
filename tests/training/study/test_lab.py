import ast
from dataclasses import replace

import pytest

from tilehalo.errors import TraceError
from tilehalo_training.presets import SERVED, SMOKE, THESIS
from tilehalo_training.study import code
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
    place = lab.bundle(SMOKE, lab.train())
    assert place == lab.bundle(replace(SMOKE), lab.sets["train"])
    assert place != lab.bundle(replace(SMOKE, beta=1), lab.train())
    assert place != lab.bundle(SMOKE, lab.train(0.5))
    assert place != replace(lab, seed=1).bundle(SMOKE, lab.train())


@pytest.mark.parametrize(
    ("module", "name", "outdated"),
    [
        ("optimise", "optimise", {"served bundle", "served weights", "thesis bundle", "thesis weights"}),
        ("model.thesis", "StepwiseDecoder", {"thesis bundle", "thesis weights"}),
        ("model.decoder", "FoldedDecoder", {"served bundle", "served weights"}),
        ("calibrate", "write_calibrated", {"served bundle", "thesis bundle"}),
    ],
)
def test_an_edit_outdates_only_what_it_decides(viewers, tmp_path, monkeypatch, module, name, outdated):
    lab, traces = Lab(tmp_path, SIZES["smoke"], 0, {}), viewers[:1]
    monkeypatch.setattr("tilehalo_training.study.lab.code_hash", code.code_hash.__wrapped__)

    def places():
        kinds = {"bundle": lab.bundle, "weights": lab.checkpoint}
        return {f"{p.name} {kind}": place(p, traces) for p in (SERVED, THESIS) for kind, place in kinds.items()}

    before, statements = places(), code._read(f"tilehalo_training.{module}").statements
    monkeypatch.setitem(statements, name, [*statements[name], ast.Pass()])
    assert {key for key, path in places().items() if path != before[key]} == outdated
