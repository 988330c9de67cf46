"""From files to frames, panes and outlines."""

from thyroid_us.reading.files import read_frame, read_frames
from thyroid_us.reading.frames import Frame, Pane
from thyroid_us.reading.labels import read_label
from thyroid_us.reading.studies import Source, find_sources, stream_frames

__all__ = ["Frame", "Pane", "Source", "find_sources", "read_frame", "read_frames", "read_label", "stream_frames"]
