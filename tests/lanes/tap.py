"""Judges the output of one program of the OCI suite."""

import re


def passed(result):
    """The hook programs print no results and always exit 0: an "error" note is their failure."""
    tap = result.stdout
    if result.returncode != 0 or re.search(r"^not ok(?!.*# TODO)", tap, re.MULTILINE):
        return False
    if re.search(r"^ok", tap, re.MULTILINE):
        return bool(re.search(r"^1\.\.", tap, re.MULTILINE))
    return '"error":' not in tap


def summary(result):
    """A program's output without its hundreds of passed checks."""
    parts = re.split(r"^(?=ok |not ok )", result.stdout, flags=re.MULTILINE)
    notable = "".join(part for part in parts if not part.startswith("ok "))
    return f"status {result.returncode}\n{notable}{result.stderr}"
