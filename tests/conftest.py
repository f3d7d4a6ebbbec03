import os
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_configure():
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The workers already fill the cores.


@pytest.fixture(scope="session")
def data():
    """The directory of real recordings, which are other people's and so are not in the repository."""
    if not DATA.is_dir():
        pytest.skip("the real recordings are absent")
    return DATA
