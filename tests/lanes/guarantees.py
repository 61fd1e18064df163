"""One probe of all the guarantees, which every lane runs under its own engine."""

from types import SimpleNamespace

import pytest
from support import probe

CLONE_NEWUSER = 0x10000000
ARGV = probe.argv(("facts",), ("write", "/bin/planted"), probe.syscall("unshare", CLONE_NEWUSER))

CHECKS = {
    "no network": lambda seen: seen.facts.interfaces == ["lo"],
    "no root": lambda seen: 0 not in seen.facts.uids | seen.facts.gids | seen.facts.groups,
    "no capabilities": lambda seen: seen.facts.capabilities == 0,
    "no new privileges": lambda seen: seen.facts.no_new_privs,
    "read-only root": lambda seen: seen.write == "EROFS",
    "allowlist": lambda seen: seen.facts.seccomp and seen.unshare == "EPERM",
}
each = pytest.mark.parametrize("guarantee", CHECKS)


def parse(output):
    facts, write, unshare = output.splitlines()
    return SimpleNamespace(facts=probe.Facts.parse(facts), write=write, unshare=unshare)


def hold(guarantee, output):
    return CHECKS[guarantee](parse(output))
