"""Small inputs against large ones. No time should grow faster than its input."""

import contextlib
import functools
import hashlib
import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

from figures import at_most, compare, in_turns, report
from rig import (
    AGENTSBX,
    CRUN,
    Bundle,
    Runtime,
    Timer,
    Word,
    expect,
    new_folder,
    output_of,
    scaled,
    with_policy,
)
from running import own_processes, pss_mb

GROWTH = 10
LINEAR = at_most(GROWTH * 1.2)  # with room for noise
MEGABYTE = 1 << 20


def _grow(
    title: str, size: int, prepare: Callable[[int], Callable[[], float]], rounds: int
) -> None:
    """Times an input of this size against one a tenth as large."""
    small = max(1, size // GROWTH)
    large_ms, small_ms = in_turns(rounds, prepare(size), prepare(small))
    compare(f"{title.format(f'{size:,}')}, ms", large_ms, f"{small:,}", small_ms, LINEAR)


def commands(timer: Timer) -> None:
    """every other command, on a small input"""
    bundles = {runtime: Bundle("sleep", "1000") for runtime in (AGENTSBX, CRUN)}

    def call(runtime: Runtime, line: str) -> float:
        parts = line.replace("ID", bundles[runtime].id).split("; ")
        return sum(timer.ms(*runtime.argv(*part.split())) for part in parts)

    with AGENTSBX.running(bundles[AGENTSBX]), CRUN.running(bundles[CRUN]):
        updates = ["kill ID CONT", "pause ID; resume ID", "update --pids-limit 32 ID"]
        for line in ["state ID", "ps --format json ID", "list", "features", *updates]:
            ours, crun = in_turns(20, partial(call, AGENTSBX, line), partial(call, CRUN, line))
            compare(f"{line}, ms", ours, "crun", crun)
        for line in ["events --stats ID", "policy show", "policy check strict"]:
            report(f"{line}, ms", in_turns(20, partial(call, AGENTSBX, line))[0])
    for title, args in [
        ("explain", ["explain", str(bundles[AGENTSBX].path)]),
        ("sandbox --json -- true", ["sandbox", "--json", "--", "true"]),
    ]:
        (samples,) = in_turns(20, partial(timer.ms, *AGENTSBX.argv(*args)))
        report(f"{title}, ms", samples)


def _with_mounts(count: int) -> Bundle:
    bundle = Bundle("test", "-d", f"/tmp/{count - 1}")
    bundle.config["mounts"] += [
        {
            "type": "bind",
            "source": str(new_folder()),
            "destination": f"/tmp/{n}",
            "options": ["rbind"],
        }
        for n in range(count)
    ]
    return bundle.save()


def _writing_among_mounts(count: int) -> Bundle:
    bundle = _with_mounts(count)
    script = f"cd /tmp/{count - 1}; for i in $(seq {4 * count}); do : >$i; done; rm ./*"
    bundle.config["process"].update(args=["sh", "-ec", script], user={"uid": 0, "gid": 0})
    return bundle.save()


def _with_variables(count: int) -> Bundle:
    bundle = Bundle("sh", "-c", f'test "$VARIABLE_{count - 1}"')
    return bundle.with_env(*(f"VARIABLE_{n}=value of variable {n}" for n in range(count)))


def config(timer: Timer) -> None:
    """a lifecycle with 500 mounts, idle and writing, and with 5,000 environment variables"""

    def prepare(make: Callable[[int], Bundle], size: int) -> Callable[[], float]:
        return partial(timer.lifecycle, AGENTSBX, make(size).unthrottled())

    for title, size, make in [
        ("Lifecycle with {} mounts", scaled(500), _with_mounts),
        ("{} mounts and four times as many new files", scaled(500), _writing_among_mounts),
        ("Lifecycle with {} variables", scaled(5000), _with_variables),
    ]:
        _grow(title, size, partial(prepare, make), 5)
        bundle = make(size).unthrottled()
        ours, crun = in_turns(5, *(partial(timer.lifecycle, r, bundle) for r in (AGENTSBX, CRUN)))
        compare("  against crun", ours, "crun", crun)


@functools.cache
def _source_code(megabytes: int) -> Path:
    """Real text, in which the rules' and masks' keywords turn up as often as they really do."""
    files = sorted(Path(random.__file__).parent.glob("*.py"))
    text = b"".join(path.read_bytes() for path in files)
    size = megabytes * MEGABYTE
    path = new_folder() / "text"
    path.write_bytes((text * (size // len(text) + 1))[:size])
    return path


def _with_rules(count: int) -> Runtime:
    letters = random.Random(0)
    words = ["".join(letters.choices("abcdefghijklmnopqrstuvwxyz", k=8)) for _ in range(count)]
    return with_policy(rules={word: {"pattern": rf"\b{word}\s*\(\d+\)"} for word in words})


def rules(timer: Timer) -> None:
    """a policy with 1,000 rules"""
    bundle, count = Bundle("sh", "-c", "true"), scaled(1000)

    def start(size: int) -> Callable[[], float]:
        return partial(timer.lifecycle, _with_rules(size), bundle)

    def scan(size: int) -> Callable[[], float]:
        argv = _with_rules(size).argv("sandbox", "--", "wc", "-c")
        return partial(timer.ms, *argv, stdin=_source_code(8))

    def check(size: int) -> Callable[[], float]:
        return partial(timer.ms, *AGENTSBX.argv("policy", "check", str(_with_rules(size).policy)))

    _grow("Lifecycle with {} rules", count, start, 20)
    _grow("8 MB of stdin past {} rules", count, scan, 5)
    _grow("policy check of {} rules", count, check, 10)


def streams(timer: Timer) -> None:
    """large stdin, and output with masking on"""
    names = ["aws-key", "github-token", "api-key", "private-key", "jwt", "card", "us-ssn"]
    masking = with_policy(masks={name: {"output": True} for name in names})

    def stdin(size: int) -> Callable[[], float]:
        argv = AGENTSBX.argv("sandbox", "--", "sh", "-c", f"test $(wc -c) = {size * MEGABYTE}")
        return partial(timer.ms, *argv, stdin=_source_code(size))

    def output(runtime: Runtime, size: int) -> Callable[[], float]:
        argv = runtime.argv(
            "sandbox", "--workspace", _source_code(size).parent, "--", "cat", "text"
        )
        return partial(timer.ms, *argv)

    size = scaled(200)
    _grow("{} MB of stdin, hashed and scanned", size, stdin, 3)
    _grow("{} MB of output under all masks", size, partial(output, masking), 3)
    masked, plain = in_turns(3, output(masking, size), output(AGENTSBX, size))
    compare("  against no masks", masked, "plain", plain)


@functools.cache
def _with_log(count: int) -> Runtime:
    """A log of one real run's records, repeated under new ids and chained anew."""
    runtime, bundle = with_policy(), Bundle("sh", "-c", "true")
    with Timer() as timer:
        timer.steps(runtime, bundle)
    path = max(runtime.log.glob("*.jsonl"))
    lines = [line[: line.index(b',"seq":')] for line in path.read_bytes().splitlines()]
    previous = b"0" * 64
    with path.open("wb") as log:
        for index in range(count):
            run, place = divmod(index, len(lines))
            line = lines[place].replace(bundle.id.encode(), b"%032x" % run)
            line += b',"seq":%d,"prev":"%s"' % (index + 1, previous)
            previous = hashlib.sha256(line).hexdigest().encode()
            log.write(b'%s,"hash":"%s"}\n' % (line, previous))
    (runtime.log / ".chain").unlink()
    return runtime


def audit(timer: Timer) -> None:
    """the audit commands on a million records"""
    count = scaled(1_000_000)
    runtime = _with_log(count)
    stats = json.loads(output_of(*runtime.argv("audit", "stats", "--json")))
    expect(stats["runs"] >= count // 5, f"every run to be counted: {stats['runs']}")
    (timings,) = in_turns(3, partial(timer.command, *runtime.argv("audit", "stats")), warm_up=False)
    report(f"audit stats of {count:,} records, ms", [t.ms for t in timings], at_most(3000))
    report("  peak MB", [timing.peak_mb for timing in timings], at_most(50))

    def prepare(args: list[Word], size: int) -> Callable[[], float]:
        return partial(timer.ms, *_with_log(size).argv(*args))

    for line in ["audit verify", "audit show last", "audit list --failed", "audit list -n 10"]:
        _grow(f"{line} of {{}}", count, partial(prepare, [*line.split()]), 1)


def crowd(timer: Timer) -> None:
    """starting the 500th live sandbox with a million records in the log, and `list`"""
    count, records = max(scaled(500), GROWTH), scaled(1_000_000)
    busy, bundle = _with_log(records), Bundle("true")

    def start_ms(runtime: Runtime) -> float:
        return sum(timer.steps(runtime, bundle)[:2])

    def list_ms(live: int) -> list[float]:
        listed = json.loads(output_of(*busy.argv("list", "--format", "json")))
        expect([entry["status"] for entry in listed] == ["running"] * live, f"{live} to be running")
        return in_turns(10, partial(timer.ms, *busy.argv("list")))[0]

    # These two cannot take turns, so crun is timed beside each, to show what the kernel adds.
    first, crun_first = in_turns(40, partial(start_ms, with_policy()), partial(start_ms, CRUN))
    with contextlib.ExitStack() as stack:
        for live in range(1, count):
            sleeper = Bundle("sleep", "1000")
            stack.enter_context(busy.running(sleeper))
            if live == count // GROWTH:
                few = list_ms(live)
        last, crun_last = in_turns(40, partial(start_ms, busy), partial(start_ms, CRUN))
        pss = pss_mb(own_processes(sleeper))
        stack.enter_context(busy.running(Bundle("sleep", "1000")))
        many = list_ms(count)
    title = f"Start of number {count}, {records:,} records, ms"
    compare(title, last, "the first", first, at_most(1.2))
    compare("  crun, among the same", crun_last, "the first", crun_first)
    compare(f"list of {count}, ms", many, str(count // GROWTH), few, LINEAR)
    report(f"Idle PSS of one among {count}, MB", [pss], at_most(1))
