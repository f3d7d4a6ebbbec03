"""The links of a chained Ogg file, of which libsndfile decodes only the first."""

import os
from itertools import pairwise
from pathlib import Path

PAGE_HEADER_BYTES, FLAGS_OFFSET, BEGINNING_OF_STREAM = 27, 5, 2


def find_links(path: Path) -> list[range]:
    """The byte range of each link. A link starts with the first pages of all its streams (RFC 3533)."""
    starts, previous_is_first = [0], True
    with path.open("rb") as stream:
        while len(header := stream.read(PAGE_HEADER_BYTES)) == PAGE_HEADER_BYTES and header[:4] == b"OggS":
            is_first = bool(header[FLAGS_OFFSET] & BEGINNING_OF_STREAM)
            if is_first and not previous_is_first:
                starts.append(stream.tell() - PAGE_HEADER_BYTES)
            previous_is_first = is_first
            stream.seek(sum(stream.read(header[-1])), os.SEEK_CUR)
    return [range(start, stop) for start, stop in pairwise([*starts, path.stat().st_size])]
