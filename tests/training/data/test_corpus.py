from dataclasses import replace

import numpy as np
import pytest

from tilehalo.errors import TraceError
from tilehalo_training.data.corpus import carve, choose


def names(traces):
    return {trace.video for trace in traces}, {trace.viewer for trace in traces}


def test_each_held_out_trace_has_a_video_or_a_viewer_that_the_fit_never_saw(viewers):
    two_sources = [replace(trace, source=str(i % 2)) for i, trace in enumerate(viewers)]
    parts = carve(two_sources, 0)
    videos, people = names(parts.fit)
    assert sum(map(len, parts)) == len(viewers)
    assert min(map(len, parts)) > 0
    assert not any(t.video in videos and t.viewer in people for t in parts.validation + parts.calibration)


def test_with_too_few_names_traces_are_held_out(viewers):
    assert list(map(len, carve(viewers[:3], 0))) == [1, 1, 1]
    with pytest.raises(TraceError, match="needs 3"):
        carve(viewers[:2], 0)


def test_what_was_fitted_before_is_never_held_out(viewers):
    fitted = np.arange(len(viewers)) % 3 > 0
    spent = {id(trace) for trace, known in zip(viewers, fitted, strict=True) if known}
    assert spent <= set(map(id, carve(viewers, 5, fitted).fit))


def test_a_row_with_no_split_is_taken_whatever_lies_beside_it(viewers):
    trace = viewers[0]
    traces = [replace(trace, source=s, split=p) for s, p in [("a", "train"), ("a", "test"), ("a", None), ("b", None)]]
    assert [(t.source, t.split) for t in choose(traces, "Train")] == [("a", "train"), ("a", None), ("b", None)]
    assert len(choose(traces, "All")) == len(traces)
