#!/usr/bin/env python3
"""A sandbox as an agent's tool. Give the model TOOL, and answer its calls with call_tool."""

import json
import sys
from collections.abc import Mapping

from batch_sandbox import BatchSandbox

TOOL = {
    "name": "run_python",
    "description": "Runs Python in a fresh sandbox with no network. Print what you want to see.",
    "input_schema": {
        "type": "object",
        "properties": {"code": {"type": "string"}},
        "required": ["code"],
    },
}


def call_tool(sandbox: BatchSandbox, arguments: Mapping[str, str]) -> str:
    result = sandbox.submit(arguments["code"]).result()
    # When a limit ends the code, the last line of stderr tells the model which.
    return json.dumps(
        {"exit_code": result.exit_code, "stdout": result.stdout, "stderr": result.stderr}
    )


if __name__ == "__main__":
    # Each argument stands for the code of one call by a model.
    with BatchSandbox("--timeout", "30s", "--keep", "16K") as shared:
        for code in sys.argv[1:]:
            print(call_tool(shared, {"code": code}))
