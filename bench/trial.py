#!/usr/bin/env python3
"""The field trial: published crates' own tests, unedited. Usage: bench/trial.py [SECTION]...

BENCH_CRATES narrows it to some crates. Each report is kept in target/bench/trial, to be read.
"""

import json
import os
import re
import shlex
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from run import ENV, RACEHORSE, WORK, fetch, main, racehorse, shell, timed

REPORTS = WORK / "trial"
# A crate's `--max-time` is the sum of the first three, up to the last.
LEAST_SECONDS = 6
SECONDS_FOR_A_TEST = 0.04
NEXTEST_RUNS = 8
MOST_SECONDS = 120
# `init` has to meet every failure that the gate will.
LIMITS_FOR_INIT = 5
# What a schedule says if one part of the search has brought its failure about. The first that fits counts.
PARTS = {
    "stalls": r"stands still|have stalled|may end at any step",
    "the kernel": r"short transfer|child goes first|holds every open descriptor",
    "children": r"child \d",
    "tasks": r"on_workers|made to yield|made to run its tasks|polled with a waker",
    "lock cycles": r"opposite orders",
}
UNUSED_TABLES = r"\[\[(bench|example)\]\]|\[.*dev-dependencies\.criterion\]|\[target.*freebsd.*dev-dependencies"


@dataclass
class Crate:
    name: str
    version: str
    # Flags that cargo, nextest and racehorse all take.
    targets: str = ""
    # In place of the usual limit.
    seconds: int | None = None


TOKIO_SYNC = "barrier broadcast broadcast_weak errors mpsc mpsc_weak mutex mutex_owned notify notify_owned once_cell oneshot"
TOKIO_SYNC += " rwlock semaphore semaphore_owned set_once watch"
TOKIO = [f"sync_{name}" for name in TOKIO_SYNC.split()] + "time_sleep time_interval time_timeout tcp_echo uds_stream".split()
CONCURRENT = [
    Crate("parking_lot", "0.12.5"),
    Crate("spin", "0.12.3"),
    Crate("async-lock", "3.5.0"),
    Crate("event-listener", "5.4.2"),
    Crate("once_cell", "1.21.4"),
    Crate("crossbeam-channel", "0.5.17", "--test array --test list --test zero --test iter --test golang"),
    Crate("crossbeam-queue", "0.3.14"),
    Crate("crossbeam-deque", "0.8.8"),
    Crate("crossbeam-epoch", "0.9.21"),
    Crate("crossbeam-utils", "0.8.23"),
    Crate("futures-intrusive", "0.5.0"),
    Crate("concurrent-queue", "2.5.0"),
    Crate("async-channel", "2.5.0"),
    Crate("dashmap", "6.2.1"),
    Crate("thread_local", "1.1.10"),
    Crate("boxcar", "0.2.14"),
    Crate("quick_cache", "0.8.0"),
    Crate("threadpool", "1.8.1"),
    # Some of its tests sleep for seconds before they fail, and do so again in each experiment.
    Crate("r2d2", "0.8.10", seconds=160),
    Crate("async-executor", "1.14.1"),
    Crate("rayon", "1.12.0", "--lib"),
    Crate("tokio", "1.55.0", "--features full,test-util " + " ".join(f"--test {name}" for name in TOKIO)),
]
# tokio's own tests are not among these, since only a tokio that is a dependency has its tasks varied.
ON_TOKIO = [
    Crate("tokio-util", "0.7.16", "--features full"),
    Crate("tokio-stream", "0.1.17", "--features sync,time,net,fs,io-util"),
    Crate("tower", "0.5.2", "--features full"),
    Crate("mea", "0.6.7"),
    Crate("bb8", "0.9.0"),
    Crate("deadpool", "0.12.3", "--features rt_tokio_1"),
    Crate("leaky-bucket", "1.1.2"),
    Crate("actify", "0.9.1"),
    Crate("rsactor", "0.17.0"),
]
ORDINARY = [
    Crate("smallvec", "1.15.1"),
    Crate("anyhow", "1.0.98"),
    Crate("semver", "1.0.28"),
    Crate("bytes", "1.12.2"),
    Crate("tempfile", "3.27.0"),
    Crate("dotenvy", "0.15.7"),
    Crate("indexmap", "2.15.0"),
    Crate("base64", "0.23.1", "--release"),
    Crate("arrayvec", "0.7.9"),
    Crate("slab", "0.4.12"),
    Crate("env_logger", "0.11.13"),
    Crate("walkdir", "3.1.1"),
    Crate("csv", "1.4.0", "--lib"),
    Crate("lru", "0.19.2"),
    Crate("heck", "0.5.0"),
    Crate("strsim", "0.11.1"),
    Crate("byteorder", "1.5.1"),
    Crate("fastrand", "2.5.0"),
    Crate("serial_test", "4.0.1"),
    Crate("similar", "3.3.0"),
    Crate("textwrap", "0.16.2"),
    Crate("http", "1.6.0"),
]


def chosen() -> list[Crate]:
    names = os.environ.get("BENCH_CRATES", "").split()
    return [crate for crate in CONCURRENT + ON_TOKIO + ORDINARY if not names or crate.name in names]


def prepare(crate: Crate) -> Path:
    """Benchmarks and examples would take longer to build than the tests. One target folder serves all crates."""
    folder = fetch(crate.name, crate.version)
    tables = re.split(r"(?m)^(?=\[)", (folder / "Cargo.toml").read_text())
    kept = "".join(table for table in tables if not re.match(UNUSED_TABLES, table))
    if kept != "".join(tables):
        (folder / "Cargo.toml").write_text(kept)
    for name in ("benches", "examples", "suites"):
        shutil.rmtree(folder / name, ignore_errors=True)
    for pin in folder.glob("rust-toolchain*"):
        pin.unlink()
    ENV["CARGO_TARGET_DIR"] = str(WORK / "trial-target")
    return folder


def flags(crate: Crate, tests: int, nextest: float, limits: int = 1) -> str:
    seconds = LEAST_SECONDS + SECONDS_FOR_A_TEST * tests + NEXTEST_RUNS * nextest
    return f"{crate.targets} --max-time {limits * (crate.seconds or round(min(seconds, MOST_SECONDS)))}s"


def kept_report(crate: Crate) -> dict[str, Any]:
    return dict(json.loads((REPORTS / f"{crate.name}.json").read_text()))


def stress() -> None:
    REPORTS.mkdir(exist_ok=True)
    for crate in chosen():
        folder = prepare(crate)
        # This only builds.
        tests = len(racehorse(f"{crate.targets} --max-time 1ms", folder).report["tests"])
        shell(f"cargo nextest run {crate.targets} --no-run", folder)
        nextest = timed(lambda: shell(f"cargo nextest run {crate.targets} --no-fail-fast || true", folder))
        run = racehorse(flags(crate, tests, nextest), folder)
        (REPORTS / f"{crate.name}.json").write_text(json.dumps(run.report | {"seconds": run.seconds, "nextest": nextest}))
        verdicts = Counter(test["verdict"] for test in run.report["tests"])
        print(f"{crate.name}: {dict(verdicts)}, {run.seconds:.1f} s, nextest {nextest:.1f} s", flush=True)


def gate() -> None:
    for crate in chosen():
        folder = prepare(crate)
        earlier = kept_report(crate)
        limited, generous = (flags(crate, len(earlier["tests"]), earlier["nextest"], limits) for limits in (1, LIMITS_FOR_INIT))
        shell(f"{shlex.quote(RACEHORSE)} init {generous}", folder)
        for seed in (1, 2):
            report = racehorse(f"{limited} --seed {seed}", folder).report
            (REPORTS / f"{crate.name}.seed{seed}").write_text(json.dumps(report))
            red = [f"{test['name']} ({test['verdict']})" for test in report["tests"] if test["fails_gate"]]
            print(f"{crate.name}, seed {seed}: {', '.join(red) or 'green'}", flush=True)


def parts() -> None:
    """Every check runs to its end, at a small budget. Each red finding is printed, to be read."""
    REPORTS.mkdir(exist_ok=True)
    for crate in chosen():
        folder = prepare(crate)
        racehorse(f"{crate.targets} --max-time 1ms", folder)
        run = racehorse(f"{crate.targets} --budget 300ms", folder)
        (REPORTS / f"{crate.name}.parts").write_text(json.dumps(run.report))
        tests = run.report["tests"]
        verdicts, rules = Counter(test["verdict"] for test in tests), Counter(rule for test in tests for rule in {item["rule"] for item in test["set_aside"]})
        print(f"{crate.name}: {dict(verdicts)}, set aside {dict(rules)}, {sum('margin' in test for test in tests)} margins, {run.seconds:.0f} s", flush=True)
        for test in (test for test in tests if test["fails_gate"]):
            for finding in test["findings"][:1] or [{"message": test.get("reason", "")}]:
                said = json.dumps([finding["message"], finding.get("schedule")])
                part = next((part for part, words in PARTS.items() if re.search(words, said)), "none")
                print(f"  {part}: {test['verdict']} {test['id']}: {finding['message'].partition(chr(10))[0][:100]}", flush=True)


def totals() -> None:
    for kind, crates in (("concurrent", CONCURRENT), ("on tokio", ON_TOKIO), ("ordinary", ORDINARY)):
        reports = [kept_report(crate) for crate in crates]
        tests = [test for report in reports for test in report["tests"]]
        print(f"{kind}: {len(reports)} crates, {len(tests)} tests", dict(Counter(test["verdict"] for test in tests)))
        print("  set aside:", dict(Counter(item["rule"] for test in tests for item in test.get("set_aside", []))))
        print("  not checked:", dict(Counter(item["code"] for report in reports for item in report["not_checked"])))
        rounds = sum(engine["rounds"] for test in tests for engine in test["engines"] if engine["name"] == "explore")
        gaps = [item["reason"] for report in reports for item in report["not_checked"] if item["code"] == "left-control"]
        left = sum(int(reason.split()[1]) for reason in gaps)
        print(f"  {rounds} rounds of explore, {1 - left / rounds:.2%} under control")
        ours, nextest = (sum(report[field] for report in reports) for field in ("seconds", "nextest"))
        print(f"  {ours:.0f} s beside nextest's {nextest:.0f} s: {ours / nextest:.1f} times")


if __name__ == "__main__":
    main([stress, gate, totals, parts])
