#!/usr/bin/env python3
"""Measures the search and a gate's cost, beside the last release. Usage: bench/search.py [SECTION]..."""

import os
import re
import resource
import shlex
import shutil
import statistics
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from run import BUGS, FIXTURES, RACEHORSE, ROOT, TINY, TRIALS, WORK, Run, busy_processes, fetch, main, package, racehorse, shell, timed

LAST_RELEASE = "74b13d7"
SEEDS = range(5)
SAMPLE = 6
NEVER = float("inf")
SHARE_ON_FIRST_USE = [("csv-core", "0.1.12"), ("sha2", "0.10.8"), ("num_cpus", "1.17.0")]


@cache
def built_at(commit: str, name: str) -> str:
    """The variable BENCH_ and that name can give the binary."""
    if given := os.environ.get(f"BENCH_{name.upper()}"):
        return given
    folder = WORK / name
    folder.mkdir(exist_ok=True)
    shell(f"git archive {commit} | tar -x -C {folder}", ROOT)
    shell("cargo build --release --locked -p racehorse", folder)
    return str(folder / "target" / "release" / "cargo-racehorse")


def released() -> str:
    return built_at(LAST_RELEASE, "released")


def first_failure(test: dict[str, Any]) -> float:
    return min((finding["found_at_round"] for finding in test["findings"] if finding["engine"] == "explore"), default=NEVER)


def median_rounds(arguments: str, binary: str = RACEHORSE) -> dict[str, float]:
    command = f"{arguments} --memory-model sc --engine explore"
    runs = [racehorse(f"{command} --seed {seed}", FIXTURES, binary=binary).report["tests"] for seed in SEEDS]
    return {trials[0]["name"]: statistics.median(map(first_failure, trials)) for trials in zip(*runs)}


def search() -> None:
    for tests in ("shapes:: one_preemption:: -p search", BUGS):
        now, before = median_rounds(tests), median_rounds(tests, released())
        for name in now:
            print(f"| {name} | {now[name]} | {before[name]} |")
        print(f"| sum | {sum(now.values())} | {sum(before.values())} |", flush=True)


def deep() -> None:
    tests = [test for seed in SEEDS for test in racehorse(f"-p search --seed {seed}", FIXTURES).report["tests"]]
    missed = [test["name"] for test in tests if test["verdict"] != "race"]
    print(f"{len(tests) - len(missed)} of {len(tests)} are race", *missed, flush=True)


def enumeration() -> None:
    print(shell("cargo test --release --test end_to_end sweep_many_programs -- --ignored", ROOT).strip().splitlines()[-1])


def what_explore_did(run: Run) -> dict[str, tuple[list[str], str, list[str]]]:
    """For each test: its rounds as the log has them, its verdict, and its tokens."""
    rounds: dict[str, list[str]] = {}
    for line in run.stderr.splitlines():
        if found := re.search(r"test\{id=(.*?)\}: (explore round .*\)): \d+ runs? in ", line):
            rounds.setdefault(found[1], []).append(found[2])
    tokens = lambda test: sorted(finding["replay"] for finding in test["findings"] if "replay" in finding)
    return {test["id"]: (rounds.get(test["id"], []), test["verdict"], tokens(test)) for test in run.report["tests"]}


def sameness() -> None:
    packages = os.environ.get("BENCH_PACKAGES", "races runtimes search data-races memory-model schedules weak-memory structures")
    command = "--verbose --lib " + " ".join(f"-p {name}" for name in packages.split())
    usual = what_explore_did(racehorse(f"{command} --jobs 1", FIXTURES))
    with busy_processes(os.cpu_count() or 1):
        loaded = what_explore_did(racehorse(f"{command} --jobs 4", FIXTURES))
    filtered = what_explore_did(racehorse(f"{command} buggy first", FIXTURES))
    for name, other in (("with --jobs 4 beside busy processes", loaded), ("under a filter", filtered)):
        different = [test for test in other if other[test] != usual[test]]
        print(f"{name}: {len(other) - len(different)} of {len(other)} are the same", *different, flush=True)
    limited = what_explore_did(racehorse(f"{command} --max-time 10s", FIXTURES))
    different = [test for test, (rounds, _, _) in limited.items() if rounds != usual[test][0][: len(rounds)]]
    print(f"with --max-time: {len(limited) - len(different)} of {len(limited)} have a prefix", *different)


def speed() -> None:
    """Two lengths of run, so that starting up cancels out."""
    ours = package("tiny", TINY.replace("LIBRARY", "std") + "#[test] fn tiny() { count() }")
    check = '#[test] fn tiny() { shuttle::check_random(count, std::env::var("SCHEDULES").unwrap().parse().unwrap()) }'
    port = package("port", TINY.replace("LIBRARY", "shuttle") + check, 'shuttle = "0.8"')
    shell("cargo test --lib --no-run", port)

    def explore(binary: str) -> Callable[[int], float]:
        return lambda rounds: racehorse(f"--engine explore --rounds {rounds}", ours, binary=binary).report["tests"][0]["seconds"]

    tools = {
        "racehorse": (explore(RACEHORSE), 20_000),
        LAST_RELEASE: (explore(released()), 3_000),
        "shuttle": (lambda schedules: timed(lambda: shell("cargo test --lib", port, SCHEDULES=str(schedules))), 40_000),
    }
    trials = [[(seconds(100 + count) - seconds(100)) / count for seconds, count in tools.values()] for _ in range(TRIALS)]
    each = dict(zip(tools, map(statistics.median, zip(*trials))))
    for name, seconds in each.items():
        print(f"{name}: {seconds * 1e6:.0f} us a schedule, {seconds / each['shuttle']:.1f} times shuttle's", flush=True)


def shrinking() -> None:
    """Each binary runs the fixtures of its own tree, and so its own kit."""
    units = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
    for structure in ("map", "queue", "counter"):
        command = f"-p structures --lib --engine explore --verbose --exact {structure}::tests::buggy"
        cells = []
        for binary, folder in ((RACEHORSE, FIXTURES), (released(), Path(released()).parents[2] / "fixtures")):
            runs = [racehorse(f"{command} --seed {seed}", folder, binary=binary) for seed in range(TRIALS)]
            rounds = [re.findall(r"experiment on failure.*? in ([\d.]+)(ns|µs|ms|s):", run.stderr) for run in runs]
            seconds = statistics.median(sum(float(number) * units[unit] for number, unit in one) for one in rounds)
            tests = [run.report["tests"][0] for run in runs]
            after = statistics.median(test["seconds"] - test["findings"][0]["found_after_seconds"] for test in tests)
            cells.append(f"{seconds:.2f} s | {after:.2f} s")
        print(f"| {structure} | {' | '.join(cells)} |", flush=True)


def memory() -> None:
    folder = package("locks", "#[test] fn adds() { static SUM: std::sync::Mutex<u64> = std::sync::Mutex::new(0); *SUM.lock().unwrap() += 1 }")
    peaks = [racehorse(f"--engine explore --rounds {count}", folder).peak_megabytes for count in (5000, 50_000)]
    print(f"the supervisor's peak at 5,000 and 50,000 rounds: {peaks[0]:.1f} and {peaks[1]:.1f} MB")


def beside_nextest(folder: Path) -> None:
    shell("cargo nextest run", folder)
    racehorse("--rounds 1", folder)
    trials = [(racehorse("", folder).seconds, timed(lambda: shell("cargo nextest run", folder))) for _ in range(TRIALS)]
    now, nextest = map(statistics.median, zip(*trials))
    print(f"| {folder.name} | {nextest:.2f} s | {now / nextest:.1f} |", flush=True)


def cost() -> None:
    cell = "static CELL: std::sync::OnceLock<String> = std::sync::OnceLock::new();\n"
    fills = '#[test] fn t{}() {{ assert_eq!(CELL.get_or_init(|| "a".to_owned()), "a") }}\n'
    beside_nextest(package("once_lock", cell + "".join(map(fills.format, range(100)))))
    empty = "".join(f"#[tokio::test] async fn t{number}() {{}}\n" for number in range(100))
    beside_nextest(package("empty_tokio", empty, 'tokio = { version = "1", features = ["macros", "rt", "time", "net"] }'))
    for name, version in [("smallvec", "1.15.1"), ("anyhow", "1.0.98"), *SHARE_ON_FIRST_USE]:
        beside_nextest(fetch(name, version))


def concurrent() -> None:
    """A whole run of these takes many minutes, so both tools get the same sample of their tests."""
    for name, version in (("lru", "0.19.2"), ("kanal", "0.1.1"), ("parking_lot", "0.12.5")):
        folder = fetch(name, version)
        names = sorted({test["name"] for test in racehorse("--max-time 1ms", folder).report["tests"]})
        sample = f"--exact {' '.join(names[:: len(names) // SAMPLE])}"
        shell("cargo nextest run --no-run", folder)
        run, nextest = racehorse(sample, folder), timed(lambda: shell(f"cargo nextest run -- {sample}", folder))
        covered = sum("covered" in engine for test in run.report["tests"] for engine in test["engines"])
        print(f"| {name} | {nextest:.2f} s | {run.seconds / nextest:.0f} | {covered} of {len(run.report['tests'])} |", flush=True)


def cpu_seconds(command: str, folder: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    shell(command, folder)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def build() -> None:
    source = "#[derive(serde::Serialize)] pub struct Point(pub u8);\n#[tokio::test] async fn empty() {}"
    folder = package("cold", source, 'tokio = { version = "1", features = ["full"] }\nserde = { version = "1", features = ["derive"] }')
    shell("cargo fetch", folder)

    def cold(command: str) -> float:
        shutil.rmtree(folder / "target", ignore_errors=True)
        return cpu_seconds(command, folder)

    cargo = cold("cargo test --no-run")
    print(f"cargo test --no-run: {cargo:.1f} s of CPU", flush=True)
    for binary in (RACEHORSE, released()):
        command = f"{shlex.quote(binary)} --rounds 1 --threads 1 --runs 1"
        # The runtime and std are built once for a toolchain, and not for each project.
        shell(command, package("empty", "#[test] fn empty() {}"))
        seconds = cold(command)
        print(f"{binary}: {seconds:.1f} s, {seconds / cargo:.2f} times", flush=True)


if __name__ == "__main__":
    main([search, deep, enumeration, sameness, speed, shrinking, memory, cost, concurrent, build])
