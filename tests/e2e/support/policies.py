"""Policies that a test writes, and the audit logs that they lead to."""

import json
from pathlib import Path

from .commands import wait_until
from .paths import AGENTSBX, SCRATCH

POLICY_DIR = Path("/etc/agentsbx/policy.d")
# The engine learns its runtimes at start, so tests take turns with a fixed set of names.
POLICY_NAMES = [f"test{number}" for number in range(4)]
BUILT_IN_POLICIES = ["strict", "packages", "workbench", "unconfined"]


def link_for(name):
    """A link to the binary that selects the policy NAME."""
    link = SCRATCH / "bin" / f"agentsbx-{name}"
    if not link.is_symlink():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(AGENTSBX)
    return link


class AuditLog:
    def __init__(self, directory="/var/log/agentsbx"):
        self.dir = Path(directory)

    def files(self):
        return sorted(self.dir.glob("*.jsonl"))

    def text(self):
        return "".join(path.read_text() for path in self.files())

    def records(self, id=None, event=None):
        """The complete records so far, oldest first, of one container or event if given."""
        records = [json.loads(line) for line in self.text().split("\n")[:-1]]
        return [r for r in records if id in (None, r.get("id")) and event in (None, r["event"])]

    def events(self, id=None):
        return [record["event"] for record in self.records(id)]

    def one(self, id, event):
        """Waits for a record, which must be the only one of its kind."""
        found = wait_until(lambda: self.records(id, event), f"a {event} record")
        assert len(found) == 1, found
        return found[0]


class Policy:
    """The file /etc/agentsbx/policy.d/NAME.json, logging to its own directory."""

    def __init__(self, name, audit_dir, settings):
        self.name = name
        self.runtime = f"agentsbx-{name}"
        self.binary = link_for(name)
        self.path = POLICY_DIR / f"{name}.json"
        self.audit = AuditLog(audit_dir)
        self.write(settings)

    def write(self, settings):
        audit = {"dir": str(self.audit.dir), **settings.get("audit", {})}
        self.audit = AuditLog(audit["dir"])
        POLICY_DIR.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps({**settings, "audit": audit}))
