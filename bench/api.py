#!/usr/bin/env python3
"""`--api` on published crates, with their own tests taken away. Usage: bench/api.py [SECTION]...

BENCH_CRATES narrows it to some crates. Each report is kept in target/bench/api, to be read.
"""

import json
import os
import re
import shutil
import statistics
from dataclasses import dataclass
from pathlib import Path

from projects import is_chosen
from run import ENV, ROOT, WORK, Run, main, racehorse, shell

HOME = WORK / "api"
OF_TESTS = r"\[\[(test|bench|example|bin)\]\]|\[.*dev-dependencies|\[lints|\[workspace"
# As a dependency, an old crate has no lint that is an error.
OWN_TABLES = '[workspace]\n[lints.rust]\ninvalid_reference_casting = "allow"\nlet_underscore_lock = "allow"\ndangerous_implicit_autorefs = "allow"\n'


@dataclass
class Bug:
    """One with a public report."""

    name: str
    buggy: str
    # None if no release is known to be free of bugs that these calls reach.
    fixed: str | None
    flags: str = ""
    # Dependencies that cargo takes only from a lock file.
    yanked: str = ""


BUGS = [
    Bug("arc-swap", "1.5.0", "1.5.1"),
    Bug("crossbeam-channel", "0.5.14", "0.5.15"),
    Bug("crossbeam", "0.2.10", None),
    Bug("futures", "0.1.3", "0.1.4"),
    Bug("indicatif", "0.17.0-rc.10", "0.17.0-rc.11"),
    Bug("internment", "0.3.12", "0.4.0"),
    Bug("lasso", "0.4.1", "0.5.0", "--features multi-threaded", "ahash@0.6.3"),
    Bug("once_cell", "1.12.0", "1.12.1", "--features parking_lot", "atomic-polyfill@0.1.11 critical-section@0.2.8"),
    Bug("oneshot", "0.1.10", None),
    Bug("parking_lot", "0.12.3", "0.12.4"),
    Bug("rtrb", "0.3.0", "0.4.0"),
    Bug("crossbeam-skiplist", "0.1.3", None),
    Bug("spin", "0.5.1", "0.5.2"),
    Bug("thread_local", "1.1.3", "1.1.4"),
    Bug("users", "0.8.1", "0.9.0"),
    Bug("mea", "0.3.1", "0.3.2"),
]
# Each in its newest version, with the features that it needs to have something to share.
NEWEST = """
    async-broadcast async-channel async-lock async-once-cell arc-swap atomic-waker atomic_refcell append-only-vec boxcar
    bus concurrent-queue crossbeam-channel crossbeam-deque crossbeam-queue crossbeam-skiplist crossbeam-utils dashmap
    diatomic-waker event-listener flume futures-channel haphazard kanal lasso:multi-threaded lockfree-object-pool
    once_cell oneshot:std,async papaya quick_cache r2d2 rtrb sharded-slab spin tachyonix thingbuf thread_local
    threadpool triple_buffer waitgroup seqlock
""".split()


def without_tests(name: str, version: str | None) -> Path:
    """`--precise` takes a version even if it was yanked."""
    folder = HOME / f"{name}-{version or 'newest'}"
    ENV["CARGO_TARGET_DIR"] = str(WORK / "trial-target")
    if folder.exists():
        return folder
    user = HOME / f"user-{os.getpid()}"
    shutil.rmtree(user, ignore_errors=True)
    (user / "src").mkdir(parents=True)
    (user / "src/lib.rs").touch()
    manifest = f'[package]\nname = "user"\nedition = "2021"\n[workspace]\n[dependencies]\n{name} = ">={version or 0}"\n'
    (user / "Cargo.toml").write_text(manifest)
    shell("cargo generate-lockfile", user)
    if version:
        shell(f"cargo update {name} --precise {version}", user)
    packages = json.loads(shell("cargo metadata --format-version 1", user))["packages"]
    shutil.copytree(next(Path(it["manifest_path"]).parent for it in packages if it["name"] == name), folder)
    for part in ("tests", "benches", "examples", "src/bin"):
        shutil.rmtree(folder / part, ignore_errors=True)
    for pin in [*folder.glob("rust-toolchain*"), *folder.glob("Cargo.lock"), *folder.glob("src/main.rs")]:
        pin.unlink()
    tables = [it for it in re.split(r"(?m)^(?=\[)", (folder / "Cargo.toml").read_text()) if not re.match(OF_TESTS, it)]
    library = next((it for it in tables if it.startswith("[lib]")), "[lib]\n")
    kept = "".join(it for it in tables if it != library)
    (folder / "Cargo.toml").write_text(kept + "\n" + re.sub(r"(?m)^test = .*\n", "", library) + "test = false\n" + OWN_TABLES)
    return folder


def stress(name: str, version: str | None, flags: str, yanked: str = "") -> Run:
    folder = without_tests(name, version)
    if yanked and not (folder / "Cargo.lock").exists():
        source = re.findall(r"(?m)^source = .*", (ROOT / "Cargo.lock").read_text())[0]
        entries = (f'[[package]]\nname = "{it.split("@")[0]}"\nversion = "{it.split("@")[1]}"\n{source}\n' for it in yanked.split())
        (folder / "Cargo.lock").write_text("version = 3\n" + "".join(entries))
    # This only builds.
    racehorse(f"--api {flags} --max-time 1ms", folder)
    run = racehorse(f"--api {flags}", folder)
    (HOME / f"{folder.name}.json").write_text(json.dumps(run.report))
    return run


def red(run: Run) -> str:
    tests = [test for test in run.report["tests"] if test["fails_gate"]]
    return ", ".join(f"{it['name']} ({it['findings'][0]['kind'] if it['findings'] else it['verdict']})" for it in tests) or "green"


def known() -> None:
    for bug in (bug for bug in BUGS if is_chosen(bug.name)):
        for version in filter(None, (bug.buggy, bug.fixed)):
            run = stress(bug.name, version, bug.flags, bug.yanked)
            print(f"{bug.name} {version}: {red(run)}; {len(run.report['tests'])} tests, {run.seconds:.0f} s", flush=True)


def newest() -> None:
    seconds, called, methods = [], 0, 0
    for name, _, features in (entry.partition(":") for entry in NEWEST):
        if is_chosen(name):
            run = stress(name, None, f"--features {features}" if features else "")
            some, every = map(int, re.findall(r"for (\d+) of (\d+) method", run.stderr)[0])
            seconds, called, methods = [*seconds, run.seconds], called + some, methods + every
            print(f"{name}: {red(run)}; {some} of {every} methods, {len(run.report['tests'])} tests, {run.seconds:.0f} s", flush=True)
    print(f"{called} of {methods} methods ({called / methods:.0%}); the median crate takes {statistics.median(seconds):.0f} s")


if __name__ == "__main__":
    main([known, newest])
