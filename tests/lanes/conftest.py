import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def artefacts():
    """The folders that tests/lanes/run built for this lane."""
    return [Path(line) for line in os.environ["AGENTSBX_TEST_ARTEFACTS"].splitlines()]
