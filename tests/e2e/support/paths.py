"""Where things are. tests/e2e/run sets the variables."""

import os
import shutil
from pathlib import Path

if "AGENTSBX_TEST_SCRATCH" not in os.environ:
    raise RuntimeError("start these tests with tests/e2e/run, which keeps them off the machine")

REPO = Path(__file__).resolve().parents[3]
CONFIGS = REPO / "tests/configs"
AGENTSBX = Path(os.environ["AGENTSBX"])
RUNC = Path(shutil.which("runc") or "/usr/sbin/runc")
SCRATCH = Path(os.environ["AGENTSBX_TEST_SCRATCH"])
BUSYBOX_ROOT = Path(os.environ["AGENTSBX_TEST_BUSYBOX"])
WORKBENCH_ROOT = Path(os.environ["AGENTSBX_TEST_WORKBENCH"])
PROBE = BUSYBOX_ROOT / "bin/probe"
