"""A server's recording, from columns."""

import numpy as np

from tilehalo.traces import write_recording
from tilehalo.traces.rows import Rows, Viewing


def write_rows(path, video, viewer, time_s, yaw_deg, pitch_deg, stretch=None):
    numbers = {}
    keys = zip(video, viewer, [""] * len(video) if stretch is None else stretch, strict=True)
    viewing = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int32)
    poses = np.column_stack([viewing, time_s, yaw_deg, pitch_deg]).astype(np.float64)
    viewings = [Viewing(str(video), str(viewer), None, str(stretch)) for video, viewer, stretch in numbers]
    write_recording(path, Rows(viewings, viewing, poses[:, 1], poses[:, 2:]))
