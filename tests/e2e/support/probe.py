"""Command lines for tests/probe/probe.c, and readers of its output."""

import ctypes
import json
from dataclasses import dataclass

_libseccomp = ctypes.CDLL("libseccomp.so.2")


def syscall(name, *args):
    """The command for a raw syscall. An argument is a number, a string or "buf" (a zeroed page)."""
    number = name
    if isinstance(name, str):
        number = _libseccomp.seccomp_syscall_resolve_name(name.encode())
        assert number >= 0, f"no syscall {name} on this architecture"
    return ("syscall", number, *args)


def argv(*commands):
    """One command line for several commands, such as ("write", "/x") and ("facts",)."""
    words = [str(word) for command in commands for word in (",", *command)]
    return ["probe", *words[1:]]


def ask(execute, commands):
    """Runs a dict of named commands through execute(*argv); returns their results by name."""
    lines = execute(*argv(*commands.values())).stdout.splitlines()
    assert len(lines) == len(commands), lines
    return {
        name: Facts.parse(line) if line.startswith("{") else line
        for name, line in zip(commands, lines, strict=True)
    }


@dataclass
class Facts:
    uids: set  # real, effective, saved and filesystem
    gids: set
    groups: set
    capabilities: int  # the union of all five sets
    no_new_privs: bool
    seccomp: bool
    interfaces: list
    namespaces: dict
    fds: list

    @classmethod
    def parse(cls, line):
        raw = json.loads(line)
        capabilities = 0
        for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb"):
            capabilities |= int(raw["Cap" + kind][0], 16)
        return cls(
            uids=set(map(int, raw["Uid"])),
            gids=set(map(int, raw["Gid"])),
            groups=set(map(int, raw["Groups"])),
            capabilities=capabilities,
            no_new_privs=raw["NoNewPrivs"] == ["1"],
            seccomp=raw["Seccomp"] == ["2"],
            interfaces=raw["interfaces"],
            namespaces=raw["namespaces"],
            fds=raw["fds"],
        )
