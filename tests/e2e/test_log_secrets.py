"""Secrets on a command line reach the workload and not the log."""

import json

from support import error_line

SECRET = "mock-3f9a"
LINES = [
    [f"Server=db;Uid=ann;Pwd={SECRET};"],
    [f"https://bucket.example/o?X-Amz-Expires=60&X-Amz-Signature={SECRET}"],
    [f"https://blob.example/o?sv=2024&sig={SECRET}"],
    ["--oauth2-bearer", SECRET],
    ["aws_secret_access_key", SECRET],
    ["mysql", f"-p{SECRET}"],
]


def test_neither_a_run_nor_an_exec_nor_a_refusal_logs_them(agentsbx, make_bundle):
    args = [arg for line in LINES for arg in line]
    bundle = make_bundle("sh", "-c", 'echo "$@"; sleep 600', "sh", *args)
    container = agentsbx.start(bundle)
    container.wait_for_output(SECRET)
    assert container.exec("echo", *args).stdout.count(SECRET) == len(LINES)
    assert SECRET in error_line(container.exec(f"tool --token {SECRET}", *args, check=False))
    log = json.dumps(agentsbx.audit.records(bundle.id))
    assert SECRET not in log
    assert log.count("[masked]") >= 4 * len(LINES)


def test_masking_leaves_the_error(agentsbx, make_bundle):
    bundle = make_bundle("/etc/passwd")
    message = 'exec: "/etc/passwd": permission denied'
    assert message in error_line(agentsbx.run(bundle, check=False))
    assert agentsbx.audit.one(bundle.id, "refused")["message"] == message
