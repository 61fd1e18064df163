"""A client for `agentsbx sandbox --batch`: one worker, and a fresh sandbox for each job."""

import base64
import contextlib
import json
import subprocess
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Result:
    id: str | None
    """The sandbox's id in the audit log."""
    exit_code: int
    reason: str
    """As in the audit log, or "error" if the job could not be run; stderr then says why."""
    stdout: str
    stderr: str
    truncated: bool
    usage: dict[str, int]
    blocked: list[dict[str, str | int]]
    files: dict[str, bytes | None]
    """What the job made or changed. Those named in `outputs` have their content."""


def _content(file: Mapping[str, str]) -> bytes | None:
    if "base64" in file:
        return base64.b64decode(file["base64"])
    return file["text"].encode() if "text" in file else None


def _result(answer: Mapping[str, Any]) -> Result:
    members = {name: answer[name] for name in Result.__dataclass_fields__}
    members["files"] = {file["path"]: _content(file) for file in answer["files"]}
    return Result(**members)


class BatchSandbox:
    """Safe to share between threads. `options` are those of `agentsbx sandbox`."""

    def __init__(self, *options: str, program: Sequence[str] = ("agentsbx",)) -> None:
        command = [*program, "sandbox", "--batch", *options]
        self._worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._worker.stdin and self._worker.stdout
        self._jobs, self._answers = self._worker.stdin, self._worker.stdout
        self._sending = threading.Lock()
        self._lines_sent = 0
        self._waiting: dict[int, Future[Result]] = {}
        self._reader = threading.Thread(target=self._read_answers, daemon=True)
        self._reader.start()

    def submit(
        self,
        code: str,
        language: str = "python",
        *,
        stdin: str = "",
        files: Mapping[str, bytes] | None = None,
        outputs: Sequence[str] = (),
        limits: Mapping[str, str | float] | None = None,
    ) -> Future[Result]:
        """Blocks only while the worker is too busy to take more."""
        encoded = {
            path: {"base64": base64.b64encode(data).decode()}
            for path, data in (files or {}).items()
        }
        job = {
            "code": code,
            "language": language,
            "stdin": stdin,
            "files": encoded,
            "outputs": outputs,
            "limits": dict(limits or {}),
        }
        line = json.dumps(job).encode() + b"\n"
        future: Future[Result] = Future()
        future.set_running_or_notify_cancel()
        with self._sending:
            if self._jobs.closed:
                raise BrokenPipeError("the agentsbx worker has ended")
            self._lines_sent += 1
            self._waiting[self._lines_sent] = future
            self._jobs.write(line)
            self._jobs.flush()
        return future

    def close(self) -> None:
        """Waits for the jobs that were submitted."""
        self._stop_sending()
        self._reader.join()

    def __enter__(self) -> "BatchSandbox":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            self._worker.terminate()
        self.close()

    def _stop_sending(self) -> None:
        with self._sending, contextlib.suppress(BrokenPipeError):
            self._jobs.close()

    def _read_answers(self) -> None:
        with self._answers:
            for line in self._answers:
                if line.endswith(b"\n"):
                    answer = json.loads(line)
                    self._waiting.pop(answer["line"]).set_result(_result(answer))
        status = self._worker.wait()
        self._stop_sending()
        for future in self._waiting.values():
            future.set_exception(BrokenPipeError(f"the agentsbx worker ended with status {status}"))
