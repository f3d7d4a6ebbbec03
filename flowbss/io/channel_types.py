"""Detecting the channels that are not sensors. They stay in the recording, marked in its metadata."""

import re

import numpy as np

from flowbss.arrays import Array
from flowbss.io import time_axis
from flowbss.io.base import Reader
from flowbss.io.time_columns import is_time_name
from flowbss.metadata import ChannelType

HEAD_ROWS = 256
TRIGGER_NAME = re.compile(
    r"(?i:(?<![a-z])(status|trig(ger)?|trg|sti(m(ulus)?)?|mark(er)?|mkr|event|annotation|ttl|sync|din|dio|"
    r"digital|label|class|condition)s?)(?![a-z])"
)
HEADSET_SENSOR_NAME = re.compile(r"(?i)EXG[\s_]Channel[\s_]\d+|RAW[\s_](TP9|AF7|AF8|TP10)")
"""OpenBCI and Muse export their electrodes beside band powers, accelerometers and a battery level."""


def mark_channel_types(reader: Reader) -> Reader:
    """A name suggests the type, and the first values must agree with it. A format's own types are kept."""
    names = reader.signal.names or ()
    has_headset_sensors = any(map(HEADSET_SENSOR_NAME.fullmatch, names))
    if not has_headset_sensors and not any(TRIGGER_NAME.search(name) or is_time_name(name) for name in names):
        return reader
    types: dict[str, ChannelType] = {}
    for name, column in zip(names, reader.read(0, min(reader.length, HEAD_ROWS)).real.T, strict=True):
        values = column[np.isfinite(column)]
        if TRIGGER_NAME.search(name) and _has_discrete_levels(values):
            types[name] = "trigger"
        elif is_time_name(name) and (time_axis.is_counter(values.round()) or time_axis.is_uniform(values)):
            types[name] = "counter"
        elif has_headset_sensors and not HEADSET_SENSOR_NAME.fullmatch(name):
            types[name] = "auxiliary"
    return reader.replace_metadata(channel_types={**types, **reader.signal.recording.channel_types})


def _has_discrete_levels(values: Array) -> bool:
    is_piecewise_constant = 2 * np.count_nonzero(np.diff(values)) < len(values)
    return bool(is_piecewise_constant or (not (values % 1).any() and len(np.unique(values)) <= 16))
