"""Recordings in and out, in chunks. A format's library is imported only when a file needs it."""

from flowbss.io.base import Reader
from flowbss.io.formats import list_input_files
from flowbss.io.options import ReadOptions, WriteOptions
from flowbss.io.reading import open_recording, read_array
from flowbss.io.writing import Writer, create_recording, would_write, write_array
from flowbss.metadata import Annotation

__all__ = [
    "Annotation",
    "ReadOptions",
    "Reader",
    "WriteOptions",
    "Writer",
    "create_recording",
    "list_input_files",
    "open_recording",
    "read_array",
    "would_write",
    "write_array",
]
