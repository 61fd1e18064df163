"""Runs the named modules or tests of CPython's suite, and prints each outcome as JSON.

`python -m test --junit-xml` would do, but it leaves out failed subtests.
"""

import json
import os
import sys
import tempfile
import unittest

from test import support


def main():
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.chdir(tempfile.mkdtemp())
    support.use_resources = []  # no network, and nothing huge
    support.verbose = 0
    outcomes = {}

    class Result(unittest.TestResult):
        def startTest(self, test):
            super().startTest(test)
            outcomes[test.id()] = ["passed", ""]

    result = Result()
    unittest.defaultTestLoader.loadTestsFromNames(sys.argv[1:]).run(result)
    for outcome, tests in ("skipped", result.skipped), ("failed", result.failures + result.errors):
        for test, detail in tests:
            outcomes[getattr(test, "test_case", test).id()] = [outcome, detail]
    with report:
        json.dump(outcomes, report)


if __name__ == "__main__":
    main()
