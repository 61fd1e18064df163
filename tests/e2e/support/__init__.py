"""Helpers for the end-to-end tests; docs/testing.md describes them."""

from . import cgroups, probe
from .commands import error_line, run, wait_until
from .engine import BUSYBOX, WORKBENCH, Docker
from .footprint import Footprint
from .paths import AGENTSBX, BUSYBOX_ROOT, CONFIGS, PROBE, REPO, RUNC, WORKBENCH_ROOT
from .policies import AuditLog, Policy
from .runtimes import Bundle, Container, Runtime

__all__ = [
    "AGENTSBX",
    "BUSYBOX",
    "BUSYBOX_ROOT",
    "CONFIGS",
    "PROBE",
    "REPO",
    "RUNC",
    "WORKBENCH",
    "WORKBENCH_ROOT",
    "AuditLog",
    "Bundle",
    "Container",
    "Docker",
    "Footprint",
    "Policy",
    "Runtime",
    "cgroups",
    "error_line",
    "probe",
    "run",
    "wait_until",
]
