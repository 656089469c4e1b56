#!/usr/bin/env python3
"""Measures racehorse beside other tools. Usage: bench/run.py [SECTION]...  docs/benchmarks.md explains each."""

import json
import os
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import litmus as axioms

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "fixtures"
WORK = ROOT / "target" / "bench"
RACEHORSE = os.environ.get("BENCH_BINARY", str(ROOT / "target" / "release" / "cargo-racehorse"))
# A backtrace for every error would measure the symbolizer.
ENV = {name: value for name, value in os.environ.items() if name != "RUST_BACKTRACE"}
BUGS = "buggy -p races -p runtimes"
GIVE_UP = 3.0
TRIALS = 3
TINY = """
    use LIBRARY::sync::{Arc, atomic::{AtomicU32, Ordering::SeqCst}};
    fn count() {
        let counter = Arc::new(AtomicU32::new(0));
        let theirs = Arc::clone(&counter);
        let other = LIBRARY::thread::spawn(move || theirs.fetch_add(1, SeqCst));
        counter.fetch_add(1, SeqCst);
        other.join().unwrap();
        assert_eq!(counter.load(SeqCst), 2);
    }"""


@dataclass
class Run:
    seconds: float
    peak_megabytes: float
    report: dict[str, Any]
    stderr: str


def shell(command: str, folder: Path, **variables: str) -> str:
    done = subprocess.run(command, shell=True, cwd=folder, env=ENV | variables, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command}\n{done.stdout}{done.stderr}")
    return done.stdout


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in spinning:
            process.kill()
            process.wait()


def racehorse(arguments: str, folder: Path, address_space: int | None = None, binary: str = RACEHORSE, **variables: str) -> Run:
    report, log = WORK / f"report-{os.getpid()}.json", WORK / f"stderr-{os.getpid()}.txt"
    report.unlink(missing_ok=True)
    start, peak = time.perf_counter(), 0
    with log.open("w") as stderr:
        command = [binary, *shlex.split(arguments), "--json", str(report)]
        limit = ["prlimit", f"--as={address_space}"] if address_space else []
        process = subprocess.Popen(limit + command, cwd=folder, env=ENV | variables, stdout=subprocess.DEVNULL, stderr=stderr)
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("VmHWM"))])
            time.sleep(0.01)
    if not report.exists():
        sys.exit(log.read_text())
    return Run(time.perf_counter() - start, peak / 1024, json.loads(report.read_text()), log.read_text())


def package(name: str, source: str, dependencies: str = "") -> Path:
    manifest = f'[package]\nname = "{name}"\nedition = "2021"\n[workspace]\n[dependencies]\n{dependencies}\n'
    return project(name, {"Cargo.toml": manifest, "src/lib.rs": source})


def project(name: str, files: dict[str, str]) -> Path:
    for file, text in files.items():
        path = WORK / name / file
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    return WORK / name


def with_plain_barrier(folder: Path, flags: str = "", **variables: str) -> str:
    """The package's unit tests, linked with barrier.rs in place of libtest."""
    library = WORK / ("libbarrier_tsan.rlib" if flags else "libbarrier.rlib")
    shell(f"rustc --edition 2021 -O --crate-type rlib {flags} bench/barrier.rs -o {library}", ROOT, **variables)
    build = f"cargo rustc --lib --profile test --message-format json -- --extern test={library} {flags}"
    messages = map(json.loads, shell(build, folder, CARGO_TARGET_DIR=str(WORK / "barrier"), **variables).splitlines())
    return next(message["executable"] for message in messages if message.get("executable"))


def relaunch_until_failure(command: list[str]) -> float:
    """A launch that hangs counts from its start, which flatters the loop."""
    start = time.perf_counter()
    while (launched := time.perf_counter() - start) < GIVE_UP:
        try:
            if subprocess.run(command, env=ENV, capture_output=True, timeout=2).returncode != 0:
                return time.perf_counter() - start
        except subprocess.TimeoutExpired:
            return launched + 0.001
    return float("inf")


def nextest_until_failure(source: str, name: str) -> float:
    config = project("nextest", {"config.toml": '[profile.default]\nslow-timeout = { period = "1s", terminate-after = 1 }\n'})
    command = f"cargo nextest run -p {source} --config-file {config}/config.toml --stress-count infinite -E test(={name})"
    start = time.perf_counter()
    process = subprocess.Popen(command.split(), cwd=FIXTURES, env=ENV, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        process.wait(GIVE_UP)
        return time.perf_counter() - start
    except subprocess.TimeoutExpired:
        process.terminate()
        process.wait()
        return float("inf")


def shown(seconds: float) -> str:
    return f"{seconds * 1000:.0f}" if seconds < GIVE_UP else "not found"


def detection() -> None:
    barriers = {source: with_plain_barrier(FIXTURES / source) for source in ("races", "runtimes")}
    for source in barriers:
        shell(f"cargo nextest run -p {source} --no-run", FIXTURES)
    ours = [racehorse(f"{BUGS} --jobs 1 --seed {seed}", FIXTURES).report["tests"] for seed in range(TRIALS)]
    rows = []
    print("| bug | racehorse | barrier loop | nextest |\n| --- | --- | --- | --- |")
    for trials in zip(*ours):
        source, name = trials[0]["source"], trials[0]["name"]
        found = [min((finding["found_after_seconds"] for finding in test["findings"]), default=float("inf")) for test in trials]
        looped = [relaunch_until_failure([barriers[source], name]) for _ in trials]
        rows.append([statistics.median(found), statistics.median(looped), nextest_until_failure(source, name)])
        print(f"| {name.split('::')[0]} | " + " | ".join(map(shown, rows[-1])) + " |", flush=True)
    print("| median | " + " | ".join(shown(statistics.median(column)) for column in zip(*rows)) + " |")


def seeds() -> None:
    for twin, expected in (("buggy", "race"), ("fixed", "pass")):
        runs = (racehorse(f"{twin} -p races -p runtimes --seed {seed}", FIXTURES) for seed in range(1, 21))
        tests = [(run.report["seed"], test) for run in runs for test in run.report["tests"]]
        wrong = [(seed, test["name"], test["verdict"]) for seed, test in tests if test["verdict"] != expected]
        print(f"{twin}: {len(tests) - len(wrong)} of {len(tests)} are {expected}", *wrong, flush=True)


def kit() -> None:
    print("| structure | seeds that find it | median round | most calls |\n| --- | ---: | ---: | ---: |")
    names = [f"{structure}::tests::buggy" for structure in ("map", "queue", "counter")]
    runs = [racehorse(f"-p structures --lib --seed {seed} --exact {' '.join(names)}", FIXTURES) for seed in range(1, 21)]
    for name in names:
        tests = [test for run in runs for test in run.report["tests"] if test["name"] == name]
        findings = [test["findings"][0] for test in tests if test["verdict"] == "race"]
        rounds = statistics.median(finding["found_at_round"] for finding in findings)
        calls = max(finding["message"].count("\n") for finding in findings)
        print(f"| {name.split('::')[0]} | {len(findings)} of {len(tests)} | {rounds:.0f} | {calls} |")


def noise() -> None:
    tests = racehorse("-p races -p runtimes -F noise --skip tests::buggy --skip tests::fixed --skip sound::", FIXTURES).report["tests"]
    print("| noise | buggy tests that are `race` | green twins |\n| --- | ---: | ---: |")
    wrong = []
    for kind in dict.fromkeys(test["name"].split("::")[2] for test in tests):
        cells = []
        for twin, expected in (("buggy", "race"), ("fixed", "unrepeatable" if kind.startswith("fails_at") else "pass")):
            own = [test for test in tests if test["name"].endswith(f"::{kind}::{twin}")]
            wrong += [f"{test['name']} is {test['verdict']}" for test in own if test["verdict"] != expected]
            cells.append(f"{sum(test['verdict'] == expected for test in own)} of {len(own)}")
        print(f"| {kind} | {' | '.join(cells)} |")
    print(*wrong, sep="\n")


def is_judged_rightly(test: dict[str, Any], report: dict[str, Any]) -> bool:
    """fixtures/judging says what is right for each test."""
    module, name = test["name"].split("::")[:2]
    gaps = [item["code"] for item in report["not_checked"] if test["name"] in item["what"]]
    special = {
        "inline_assembly": test["verdict"] == "race" or "unseen-code" in gaps,
        "detached_panic": any("panicked" in note for note in test.get("notes", [])),
        "needs_much_memory": test["verdict"] == "pass" and "fewer-copies" in gaps,
        "snapshot": not test["fails_gate"] and not any((FIXTURES / "judging").rglob("*.snap.new")),
        "same_body": test["verdict"] == "unrepeatable",
    }
    return bool(special[name] if module == "special" else test["verdict"] == module)


def judging() -> None:
    folder = FIXTURES / "judging"
    results = []
    for seed in range(5):
        runs = [
            racehorse(f"--seed {seed} --skip needs_much_memory", folder),
            racehorse(f"--seed {seed} needs_much_memory", folder, address_space=2_000_000 * 1024),
            racehorse(f"--seed {seed} timed_beside --threads 32", folder),
        ]
        (folder / "torn").unlink(missing_ok=True)
        results += [(seed, test, is_judged_rightly(test, run.report)) for run in runs for test in run.report["tests"]]
    wrong = [f"seed {seed}: {test['name']} is {test['verdict']}" for seed, test, is_right in results if not is_right]
    print(f"{len(results) - len(wrong)} of {len(results)} are right", *wrong, sep="\n")


def replay() -> None:
    for test in ("lost_update::tests::buggy -p races", "allowed::iriw_acq_rel -p memory-model", "racy::relaxed_load -p memory-model"):
        findings = racehorse(f"{test} --engine explore --budget 20s", FIXTURES).report["tests"][0]["findings"]
        replay_under_load(test, findings[0])


def replay_under_load(test: str, finding: dict[str, Any]) -> None:
    with busy_processes(os.cpu_count() or 1):
        runs = [racehorse(finding["command"].removeprefix("cargo racehorse "), FIXTURES) for _ in range(100)]
    same = sum([other.get("schedule") for other in run.report["tests"][0]["findings"]] == [finding["schedule"]] for run in runs)
    print(f"{test}: the same schedule and failure, with every core loaded: {same} of {len(runs)}")


def per_round(folder: Path, engine: str, rounds: int) -> float:
    return float(racehorse(f"--engine {engine} --rounds {rounds}", folder).report["tests"][0]["seconds"]) / rounds


def per_launch(command: list[str], launches: int, **variables: str) -> float:
    return timed(lambda: [subprocess.run(command, env=ENV | variables, check=True) for _ in range(launches)]) / launches


def compare(what: str, ours: Callable[[], float], theirs: Callable[[], float]) -> None:
    """Takes turns, so that a noisy spell hits both."""
    own, other = map(statistics.median, zip(*((ours(), theirs()) for _ in range(TRIALS))))
    print(f"{what}: {own * 1000:.2f} ms against {other * 1000:.2f} ms, {own / other:.2f} times", flush=True)


def second_run(folder: Path, arguments: str) -> None:
    builds = [line for line in racehorse(f"{arguments} --rounds 1", folder).stderr.splitlines() if "Buil" in line]
    print(f"second run of {folder.name}: {sum('up to date' not in line for line in builds)} of {len(builds)} builds compiled anything")


def rounds() -> None:
    empty = package("empty", "#[test] fn empty() {}")
    bare = with_plain_barrier(empty)
    compare("an empty round, and a bare program", lambda: per_round(empty, "threads", 150), lambda: per_launch([bare, "empty", "fresh"], 150))
    native = project("native", {"empty.c": "int test_empty(void) { return 0; }\n", "suites/s.yaml": "sources: [{ library: { sources: [../empty.c] } }]"})
    compare("a native round, and a Rust one", lambda: per_round(native / "suites", "threads --suite s.yaml", 150), lambda: per_round(empty, "threads", 150))
    second_run(empty, "")
    second_run(native, "--suite suites/s.yaml")


def sanitizer() -> None:
    work = package("work", "#[test] fn work() { assert_eq!((0..200).map(|n| n.to_string()).collect::<Vec<_>>().len(), 200) }")
    racehorse("--engine tsan --rounds 1", work)
    cache = Path(ENV.get("RACEHORSE_CACHE_DIR") or Path(ENV.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "racehorse")
    sysroot = max(cache.glob("std-tsan-*"), key=lambda folder: folder.stat().st_mtime)
    plain = with_plain_barrier(work, f"-Zsanitizer=thread --sysroot={sysroot}", RUSTC_BOOTSTRAP="1")
    theirs = lambda: per_launch([plain, "work", "fresh"], 15, TSAN_OPTIONS="atexit_sleep_ms=0")
    compare("a tsan round, and a plain sanitizer build", lambda: per_round(work, "tsan", 15), theirs)
    second_run(work, "--engine tsan")


WORKLOADS = """
use std::sync::{Arc, Mutex, atomic::{AtomicU32, Ordering::Relaxed}, mpsc};
fn on_two_threads(work: impl Fn() + Sync) { std::thread::scope(|scope| { scope.spawn(&work); work() }) }
#[test] fn counter() { let count = AtomicU32::new(0); on_two_threads(|| _ = count.fetch_add(1, Relaxed)) }
#[test] fn channel() {
    let (sender, receiver) = mpsc::channel();
    let thread = std::thread::spawn(move || (0..200).for_each(|n| sender.send(Arc::new(n)).unwrap()));
    assert_eq!(receiver.iter().count(), 200);
    thread.join().unwrap();
}
#[test] fn locked_map() {
    let map = Mutex::new(std::collections::HashMap::new());
    on_two_threads(|| (0..200).for_each(|n| _ = map.lock().unwrap().insert(n, n.to_string())))
}
#[test] fn sorting() { on_two_threads(|| (0..5000u32).map(|n| n.wrapping_mul(0x9e37_79b9)).collect::<Vec<_>>().sort()) }
"""


def model() -> None:
    folder = package("workloads", WORKLOADS)
    for name, count in (("counter", 1000), ("channel", 150), ("locked_map", 150), ("sorting", 30)):
        under = lambda memory_model: per_round(folder, f"explore {name} --threads 1 --runs 1 --memory-model {memory_model}", count)
        compare(f"a round of {name} under c11, and under sc", lambda: under("c11"), lambda: under("sc"))


def litmus() -> None:
    rng = random.Random(0)
    programs = {f"p{number}": axioms.generate(rng) for number in range(150)}
    folder = package("litmus", axioms.PRELUDE + "".join(axioms.as_rust(*pair) for pair in programs.items()))
    log = folder / "outcomes.txt"
    log.write_text("")
    ENV["OUTCOMES"] = str(log)
    racehorse("--engine explore --threads 1 --runs 1 --rounds 300", folder)
    seen = {(name, tuple(json.loads(values))) for name, values in (line.split(" ", 1) for line in log.read_text().splitlines())}
    allowed = {(name, outcome) for name, program in programs.items() for outcome in axioms.allowed(program)}
    all_seq_cst = {name: [replace(op, ordering="SeqCst") for op in program] for name, program in programs.items()}
    weak = allowed - {(name, outcome) for name, program in all_seq_cst.items() for outcome in axioms.allowed(program)}
    print(f"{len(seen - allowed)} forbidden outcomes came", *sorted(seen - allowed))
    print(f"{len(seen & allowed)} of {len(allowed)} allowed ones came, and {len(seen & weak)} of the {len(weak)} that are weak")


def sweeps() -> None:
    """The end-to-end tests for which CI has no time."""
    print(shell("cargo test --locked --test end_to_end ::sweep_ -- --ignored --skip many_programs", ROOT).strip().splitlines()[-1])


def googletest() -> None:
    """A test's id is part of its seed, so 40 names are 40 searches."""
    tickets = "static int last;\nint take(void) { return ++last; }\n"
    in_c = [f"int test_{n}(void) {{ int first = take(); return take() <= first; }}" for n in range(40)]
    cases = [f"TEST(Tickets, Rise{n}) {{ int first = take(); EXPECT_GT(take(), first); }}" for n in range(40)]
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(tickets CXX)\nenable_testing()\nfind_package(GTest REQUIRED)\n"
    lists += "add_executable(cases cases.cc)\ntarget_link_libraries(cases GTest::gtest_main)\nadd_test(all cases)\n"
    suite = "sources: [{ library: { sources: [../tests.c] } }]"
    projects = {
        "C": project("tickets-c", {"tests.c": tickets + "\n".join(in_c), "suites/default.yaml": suite}),
        "GoogleTest": project("tickets-gtest", {"cases.cc": "#include <gtest/gtest.h>\n" + tickets + "\n".join(cases), "CMakeLists.txt": lists}),
    }
    suites = {"C": "--suite suites/default.yaml", "GoogleTest": ""}
    for name, folder in projects.items():
        tests = racehorse(f"--engine explore --memory-model sc --budget 60s {suites[name]}", folder).report["tests"]
        found = [min(finding["found_at_round"] for finding in test["findings"]) for test in tests if test["findings"]]
        print(f"{name}: {len(found)} of {len(tests)} found; rounds: median {statistics.median(found)}, mean {statistics.mean(found):.0f}, most {max(found)}")


def scale() -> None:
    runs = []
    for count in (1000, 10_000):
        tests = package(f"tests_{count}", "".join(f"#[test] fn t{n}() {{ assert_eq!({n}, {n}) }}\n" for n in range(count)))
        racehorse("t0 --exact", tests)
        runs.append(racehorse("", tests))
    print(f"1,000 and 10,000 tests: {runs[0].seconds:.1f} and {runs[1].seconds:.1f} s, {runs[1].seconds / runs[0].seconds:.1f} times; {runs[1].peak_megabytes:.0f} MB")
    flood = package("flood", '#[test] fn flood() { let line = "x".repeat(1 << 20); (0..1024).for_each(|_| println!("{line}")) }')
    print(f"supervisor memory with 1 GB of output a run: {racehorse('--engine threads --threads 1 --runs 1 --rounds 1', flood).peak_megabytes:.0f} MB")


def fetch(name: str, version: str) -> Path:
    """A copy of a published crate, as a workspace of its own."""
    folder = WORK / name
    if not folder.exists():
        fetcher = package("fetcher", "", f'{name} = "={version}"')
        packages = json.loads(shell("cargo metadata --format-version 1", fetcher))["packages"]
        shutil.copytree(next(Path(found["manifest_path"]).parent for found in packages if found["name"] == name), folder)
        (folder / "Cargo.toml").write_text((folder / "Cargo.toml").read_text() + "\n[workspace]\n")
    return folder


def main(all_sections: list[Callable[[], None]]) -> None:
    sections = {section.__name__: section for section in all_sections}
    if unknown := set(sys.argv[1:]) - set(sections):
        sys.exit(f"no section {', '.join(unknown)}; there are {', '.join(sections)}")
    WORK.mkdir(parents=True, exist_ok=True)
    if "BENCH_BINARY" not in os.environ:
        shell("cargo build --release -p racehorse", ROOT)
    for name in sys.argv[1:] or sections:
        print(f"\n## {name}", flush=True)
        sections[name]()


if __name__ == "__main__":
    main([detection, seeds, kit, noise, judging, replay, rounds, sanitizer, model, litmus, googletest, scale, sweeps])
