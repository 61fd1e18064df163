"""Taking samples in turns, and printing them beside their targets."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

Sample = TypeVar("Sample")
Samples = Sequence[float]

ROW = "{:<46}{:>9}{:>9}  {:<9}{:>9}{:>9}{:>8}  {}"
HEADER = ROW.format("", "median", "p99", "against", "median", "p99", "ratio", "target")


@dataclass(frozen=True)
class Target:
    bound: float
    is_floor: bool = False

    def judge(self, figure: float) -> str:
        met = figure >= self.bound if self.is_floor else figure <= self.bound
        return f"{'>=' if self.is_floor else '<='} {self.bound:g} {'met' if met else 'MISSED'}"


def at_most(bound: float) -> Target:
    return Target(bound)


def at_least(bound: float) -> Target:
    return Target(bound, is_floor=True)


def in_turns(
    rounds: int, *contenders: Callable[[], Sample], warm_up: bool = True
) -> list[list[Sample]]:
    """Each contender's samples. The order reverses each round, so that none always follows the
    same other one and pays for what that left the kernel to clean up."""
    samples: list[list[Sample]] = [[] for _ in contenders]
    turns = list(zip(contenders, samples, strict=True))
    for contender in contenders if warm_up else ():
        contender()
    for _ in range(int(os.environ.get("BENCH_ROUNDS", rounds))):
        for contender, taken in turns:
            taken.append(contender())
        turns.reverse()
    return samples


def _spread(samples: Samples) -> list[str]:
    """Of under 100 samples, the 99th percentile is the largest."""
    p99 = sorted(samples)[math.ceil(len(samples) * 0.99) - 1]
    return [f"{figure:.{2 if figure < 1000 else 0}f}" for figure in (median(samples), p99)]


def report(title: str, samples: Samples, target: Target | None = None) -> None:
    verdict = target.judge(median(samples)) if target else ""
    print(ROW.format(title, *_spread(samples), "", "", "", "", verdict).rstrip(), flush=True)


def compare(
    title: str, ours: Samples, peer: str, theirs: Samples, target: Target | None = None
) -> None:
    ratio = median(ours) / median(theirs)
    verdict = target.judge(ratio) if target else ""
    cells = [title, *_spread(ours), peer, *_spread(theirs), f"{ratio:.3f}", verdict]
    print(ROW.format(*cells).rstrip(), flush=True)
