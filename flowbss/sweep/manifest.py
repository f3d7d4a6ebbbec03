"""sweep.json: each variant's fingerprint. A directory resumes only if its finished variants are unchanged."""

import json
import logging
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from flowbss import __version__
from flowbss.errors import InputError
from flowbss.filesystem import write_atomically
from flowbss.sweep import format1
from flowbss.sweep.fingerprint import VariantFingerprint, compare_variant, fingerprint_variant, hash_file
from flowbss.sweep.grid import Labels, format_variant
from flowbss.sweep.variants import Variant

FORMAT = 2
MANIFEST = "sweep.json"
REMEDY = "Give --out another directory."


class Header(BaseModel):
    format: int


class Manifest[Entry](Header):
    releases: list[str]
    keys: tuple[str, ...]
    variants: list[Entry]


def update_manifest(
    directory: Path, keys: tuple[str, ...], variants: list[Variant], count_finished: Callable[[Labels], int]
) -> None:
    """Check the stored manifest, of any format, against `variants`, and replace it with theirs."""
    path, releases, hash_once = directory / MANIFEST, [], cache(hash_file)
    if path.exists():
        stored = _read_manifest(path)
        current = {variant.labels: variant for variant in variants}
        compare = format1.compare_variant if stored.format == 1 else compare_variant
        # A variant with no finished run may change, so that the cause of its failure can be fixed.
        for entry in (entry for entry in stored.variants if count_finished(entry["labels"])):
            if stored.keys != keys:
                before, after = (", ".join(names) or "nothing" for names in (stored.keys, keys))
                mismatch = f"it varies {before}, and this one {after}"
            elif entry["labels"] not in current:
                mismatch = f"it has {format_variant(keys, entry['labels'])}, which this one lacks"
            elif differences := compare(entry, current[entry["labels"]], hash_once):
                differences[3:] = [f"and {len(differences) - 3} more"] if differences[3:] else []
                prefix = f"with {format_variant(keys, entry['labels'])}, " if keys else ""
                mismatch = prefix + "; ".join(differences)
            else:
                continue
            raise InputError(f"'{directory}' holds another sweep: {mismatch}. {REMEDY}")
        releases = stored.releases
    if __version__ not in releases:
        if releases:
            logging.getLogger("flowbss").warning("The existing runs are from flowbss %s.", releases[-1])
        releases.append(__version__)
    entries = [fingerprint_variant(variant, hash_once) for variant in variants]
    with write_atomically(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        json.dump({"format": FORMAT, "releases": releases, "keys": keys, "variants": entries}, file, indent=1)
        file.flush()
        os.fsync(file.fileno())


def _read_manifest(path: Path) -> Manifest[Any]:
    try:
        content = json.loads(path.read_bytes())
        if (version := Header.model_validate(content).format) <= FORMAT:
            model = Manifest[format1.VariantFacts] if version == 1 else Manifest[VariantFingerprint]
            return model.model_validate(content)
    except ValueError as error:
        cause = str(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc'])) or 'top level'}: {first['msg']}"
        raise InputError(f"'{path}' is damaged, or not from a sweep ({cause}). {REMEDY}") from None
    raise InputError(f"'{path.parent}' has format {version}, from a later flowbss. Upgrade flowbss.")
