#!/usr/bin/env python3
"""Bugs planted in published applications, beside their unedited tests. Usage: bench/applications.py [SECTION]...

BENCH_CRATES narrows it to some crates. bench/applications has a file for each, with the keys of `Crate`, `Bug` and `Edit`.
The reports are kept in target/bench/applications/reports.jsonl, to be read.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import search
from run import ENV, FIXTURES, RACEHORSE, ROOT, TRIALS, WORK, fetch, main, racehorse, shell

SCRATCH = WORK / "applications"
KINDS = ["lock dropped early", "check then act", "lost wake-up", "reply before its write", "lock order", "wrong ordering", "unsafe cancellation"]
HANG_SECONDS = 30
TESTS_AT_A_TIME = 6
SAMPLE = 8


@dataclass
class Edit:
    file: str
    old: str
    new: str


@dataclass
class Bug:
    name: str
    kind: str
    description: str
    # Cargo's flags, and filters for the tests that reach the patched code.
    targets: str
    filters: str
    edits: list[Edit]


@dataclass
class Crate:
    name: str
    version: str
    bugs: list[Bug]
    # A command that is run once in a new copy.
    setup: str = "true"
    # What its tests need of racehorse, with or without a bug.
    gate_flags: str = ""


@dataclass
class Failure:
    # Equal for what is the same failure with and without a patch.
    identity: tuple[str, ...]
    test: str
    headline: str


Check = Callable[[Path, Crate, Bug], list[Failure]]


def load(file: Path) -> Crate:
    table = tomllib.loads(file.read_text())
    bugs = [Bug(**bug | {"edits": [Edit(**edit) for edit in bug["edits"]]}) for bug in table.pop("bugs")]
    if unknown := {bug.kind for bug in bugs} - set(KINDS):
        sys.exit(f"{file}: no kind {', '.join(unknown)}")
    return Crate(file.stem, bugs=bugs, **table)


def chosen() -> list[Crate]:
    files = {file.stem: file for file in sorted((ROOT / "bench" / "applications").glob("*.toml"))}
    names = os.environ.get("BENCH_CRATES", "").split() or list(files)
    if unknown := set(names) - set(files):
        sys.exit(f"no crate {', '.join(unknown)}; there are {', '.join(files)}")
    return [load(files[name]) for name in names]


def patch(crate: Crate, bug: Bug) -> dict[str, str]:
    """The text of each file that the bug changes."""
    texts = {edit.file: (fetch(crate.name, crate.version) / edit.file).read_text() for edit in bug.edits}
    for edit in bug.edits:
        if (count := texts[edit.file].count(edit.old)) != 1:
            sys.exit(f"{crate.name}, {bug.name}: {edit.file} has this text {count} times, and must have it once:\n{edit.old}")
        texts[edit.file] = texts[edit.file].replace(edit.old, edit.new)
    return texts


def scratch_copy(crate: Crate, texts: dict[str, str]) -> Path:
    """It has the published sources but for these. A file that is right already is left alone, so that cargo builds nothing."""
    published, folder, draft = fetch(crate.name, crate.version), SCRATCH / crate.name, SCRATCH / f"{crate.name}.draft"
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        shell(crate.setup, shutil.copytree(published, draft))
        draft.rename(folder)
    for source in (published / "src").rglob("*.rs"):
        file = str(source.relative_to(published))
        wanted = texts[file].encode() if file in texts else source.read_bytes()
        if (folder / file).read_bytes() != wanted:
            (folder / file).write_bytes(wanted)
    return folder


def unpatched(crate: Crate) -> Path:
    return scratch_copy(crate, {})


def patched(crate: Crate, bug: Bug) -> Path:
    return scratch_copy(crate, patch(crate, bug))


def cargo_test(folder: Path, bug: Bug) -> list[Failure]:
    """The failures of all runs. A patch that does not compile stops the script."""
    command = f"cargo test --no-fail-fast {bug.targets} -- {bug.filters}"
    listed = Counter(re.findall(r"(?m)^(\S+): test$", shell(f"{command} --list", folder)))
    if not listed:
        sys.exit(f"{bug.name}: its filters choose no test")
    failures = []
    for _ in range(TRIALS):
        done = subprocess.run(f"timeout {HANG_SECONDS} {command}", shell=True, cwd=folder, env=ENV, capture_output=True, text=True, errors="replace")
        results = re.findall(r"(?m)^test (\S+) .*\.\.\. (ok|FAILED|ignored)", done.stdout)
        for test in (test for test, result in results if result == "FAILED"):
            panic = re.search(rf"(?s)---- {re.escape(test)} stdout ----.*?panicked at [^\n]*\n([^\n]*)", done.stdout)
            failures.append(Failure((test,), test, panic[1] if panic else "it failed"))
        # Tests start in the order of the list, so the first with no result is one that was running.
        for test in list(listed - Counter(test for test, _ in results))[: done.returncode != 0]:
            failures.append(Failure((test,), test, f"no end in {HANG_SECONDS} s" if done.returncode == 124 else "its process died"))
    runs = Counter(failure.test for failure in failures)
    return [replace(failure, headline=f"{runs[failure.test]} of {TRIALS} runs: {failure.headline}") for failure in failures]


def gate(binary: str, folder: Path, crate: Crate, bug: Bug) -> list[Failure]:
    failures = []
    report = racehorse(f"{bug.filters} {bug.targets} {crate.gate_flags}", folder, binary=binary).report
    with (SCRATCH / "reports.jsonl").open("a") as reports:
        print(json.dumps(report | {"binary": binary, "bug": bug.name, "is_patched": bool(bug.edits)}), file=reports)
    for test in report["tests"]:
        for finding in test["findings"]:
            if {test["verdict"], finding.get("verdict", test["verdict"])} <= {"race", "broken"}:
                # `at` names a statement by its text, so it holds when a patch moves the lines.
                places = sorted(finding.get("at", [test["id"]]))
                headline = f"{test['verdict']}, {finding['kind']}: " + finding["message"].strip().partition("\n")[0]
                failures.append(Failure((finding["kind"], *places), test["name"], headline))
    return failures


def first_new_failure(check: Check, crate: Crate, bug: Bug, groups: list[str], failing_anyway: set[str]) -> Failure | None:
    """Only the tests that fail need a run without the patch."""
    for filters in groups:
        failures = check(patched(crate, bug), crate, replace(bug, filters=filters))
        if failures:
            failed = " ".join(sorted({failure.test for failure in failures}))
            known = check(unpatched(crate), crate, replace(bug, filters=f"--exact {failed}", edits=[]))
            failing_anyway |= {f"{crate.name}, {failure.test}" for failure in known}
            if new := [failure for failure in failures if failure.identity not in {other.identity for other in known}]:
                return new[0]
    return None


def a_few_at_a_time(binary: str, crate: Crate, bug: Bug) -> list[str]:
    """One red test settles a bug, and a verdict does not depend on the other tests."""
    ids = shell(f"{shlex.quote(binary)} list {bug.filters} {bug.targets}", patched(crate, bug)).split()
    names = list(dict.fromkeys(test.rpartition("/")[2] for test in ids))
    return [f"--exact {' '.join(names[start : start + TESTS_AT_A_TIME])}" for start in range(0, len(names), TESTS_AT_A_TIME)]


def measure(check: Check, groups: Callable[[Crate, Bug], list[str]]) -> None:
    ENV["CARGO_TARGET_DIR"] = str(WORK / "applications-target")
    bugs = [(crate, bug) for crate in chosen() for bug in crate.bugs]
    for crate, bug in bugs:
        patch(crate, bug)
    failing_anyway: set[str] = set()
    found: Counter[str] = Counter()
    print("| crate | bug | kind | found | test | headline |\n| --- | --- | --- | --- | --- | --- |", flush=True)
    for crate, bug in bugs:
        new = first_new_failure(check, crate, bug, groups(crate, bug), failing_anyway)
        found[bug.kind] += bool(new)
        cells = ["yes", f"`{new.test}`", new.headline[:120].replace("|", r"\|")] if new else ["no", "", ""]
        print(f"| {' | '.join([crate.name, bug.name, bug.kind, *cells])} |", flush=True)
    print(f"| total | | | {found.total()} of {len(bugs)} | | |\n")
    for kind, count in Counter(bug.kind for _, bug in bugs).items():
        print(f"{kind}: {found[kind]} of {count}")
    for line in sorted(failing_anyway):
        print(f"fails with no patch: {line}", flush=True)


def plain() -> None:
    measure(lambda folder, _, bug: cargo_test(folder, bug), lambda _, bug: [bug.filters])


def current() -> None:
    measure(partial(gate, RACEHORSE), partial(a_few_at_a_time, RACEHORSE))


def released() -> None:
    # Its build must not go to the crates' target folder.
    ENV.pop("CARGO_TARGET_DIR", None)
    binary = search.released()
    measure(partial(gate, binary), partial(a_few_at_a_time, binary))


def cost() -> None:
    """Default runs, beside those of the last commit with no stalls, tasks, short transfers or children."""
    binaries = [RACEHORSE, search.built_at("8afdf35", "earlier")]
    subjects = [(FIXTURES, "-p races -p runtimes tests::fixed"), (fetch("anyhow", "1.0.98"), ""), (fetch("smallvec", "1.15.1"), "")]
    for name, version, targets in [("mea", "0.6.7", "--lib"), ("bb8", "0.9.0", "--test test"), ("cadence", "1.8.0", "--lib")]:
        folder = fetch(name, version)
        names = sorted(test.rpartition("/")[2] for test in shell(f"{shlex.quote(RACEHORSE)} list {targets}", folder).split())
        subjects.append((folder, f"{targets} --exact {' '.join(names[:: -(-len(names) // SAMPLE)])}"))
    for folder, arguments in subjects:
        runs = []
        for binary in binaries:
            racehorse(f"{arguments} --max-time 1ms", folder, binary=binary)
            runs.append(racehorse(arguments, folder, binary=binary))
        now, before = runs
        print(f"| {folder.name} | {len(now.report['tests'])} | {before.seconds:.1f} s | {now.seconds / before.seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main([plain, current, released, cost])
