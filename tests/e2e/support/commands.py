"""Running commands and waiting for conditions."""

import subprocess
import time

# Only ends a hung test: generous, so that a loaded machine does not fail a good one.
TIMEOUT = 120


def run(*args, check=True, text=True, timeout=TIMEOUT, **options):
    """Runs a command with its output captured. Unless check is false, it must succeed."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    result = subprocess.run(
        [str(arg) for arg in args], check=False, text=text, timeout=timeout, **options
    )
    return succeeded(result) if check else result


def succeeded(result):
    assert result.returncode == 0, (
        f"{result.args} exited with {result.returncode}\n{result.stdout}\n{result.stderr}"
    )
    return result


def wait_until(condition, what="the condition", timeout=30):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 2, 0.1)
    return value


def error_line(result):
    """Asserts that a command failed with exactly one `agentsbx:` line on stderr; returns it."""
    lines = result.stderr.splitlines()
    assert result.returncode > 0, f"expected a failure, got {result}"
    assert len(lines) == 1 and lines[0].startswith("agentsbx: "), result.stderr
    return lines[0]
