#!/usr/bin/env python3
"""The field trial: published projects' own tests, unedited. Usage: bench/trial.py [SECTION]...

BENCH_CRATES narrows it to some projects. Each report is kept in target/bench/trial, to be read. The C and C++ projects
need Debian 12 with its `deb-src` lines, and libbenchmark-dev.
"""

import json
import os
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from projects import ON_TOKIO, TRIAL, Crate, Project, is_chosen, prepare
from run import RACEHORSE, WORK, busy_processes, main, racehorse, shell, timed

Report = dict[str, Any]

REPORTS = WORK / "trial"
# The `--max-time` of `init` and of the gate. It is tripled until `init` gives every test a round.
SECONDS = int(os.environ.get("BENCH_SECONDS", 60))
# What a schedule says if one part of the search has brought its failure about. The first that fits counts.
PARTS = {
    "stalls": r"stands still|have stalled|may end at any step",
    "the kernel": r"short transfer|child goes first|holds every open descriptor",
    "children": r"child \d",
    "tasks": r"on_workers|made to yield|made to run its tasks|polled with a waker",
    "lock cycles": r"opposite orders",
}


def chosen() -> list[Project]:
    return [project for projects in TRIAL.values() for project in projects if is_chosen(project.name)]


def skips(project: Project) -> str:
    return " ".join(f"--skip {name}" for name in project.left_out.split())


def selection(project: Project) -> str:
    return f"{project.targets if isinstance(project, Crate) else ''} {skips(project)}"


def keep(name: str, report: Report) -> None:
    REPORTS.mkdir(exist_ok=True)
    (REPORTS / f"{name}.json").write_text(json.dumps(report))


def kept(name: str) -> Report:
    return dict(json.loads((REPORTS / f"{name}.json").read_text()))


def time_of_its_own_runner(project: Project, folder: Path) -> float:
    """nextest or ctest, with as many tests at once as racehorse has workers."""
    if isinstance(project, Crate):
        shell(f"cargo nextest run {project.targets} --no-run", folder)
        return timed(lambda: shell(f"cargo nextest run {project.targets} --no-fail-fast -- {skips(project)} || true", folder))
    build, left_out = WORK / f"{project.name}-build", project.left_out.split()
    shell(f"cmake -B {build} {project.options} && cmake --build {build} -j {os.cpu_count()}", folder)
    command = f"ctest -j {os.cpu_count()} -E '^({'|'.join(left_out)})$' || true"
    return timed(lambda: shell(command, build, GTEST_FILTER=f"*-{':'.join(left_out)}"))


def describe_red_tests(report: Report) -> None:
    for test in (test for test in report["tests"] if test["fails_gate"]):
        finding = (test["findings"] or [{"message": test.get("reason", "")}])[0]
        said = json.dumps([finding["message"], finding.get("schedule")])
        part = next((f" by {part}" for part, words in PARTS.items() if re.search(words, said)), "")
        print(f"  {test['verdict']}{part}: {test['id']}: {finding['message'].partition(chr(10))[0][:100]}", flush=True)


def stress() -> None:
    """The defaults, with no limit."""
    for project in chosen():
        folder = prepare(project)
        # This only builds.
        racehorse(f"{selection(project)} --max-time 1ms", folder)
        own = time_of_its_own_runner(project, folder)
        run = racehorse(selection(project), folder)
        keep(project.name, run.report | {"seconds": run.seconds, "own_runner": own})
        verdicts = Counter(test["verdict"] for test in run.report["tests"])
        print(f"{project.name}: {dict(verdicts)}, {run.seconds:.1f} s beside {own:.1f} s", flush=True)
        describe_red_tests(run.report)


def init(project: Project, folder: Path, flags: str) -> bool:
    """False if the limit left a test no round."""
    if project.left_out and not (folder / "suites").exists():
        # Only an update takes filters.
        (folder / "suites").mkdir()
        (folder / "suites/default.yaml").write_text("version: 1\n")
    update = "--update" if (folder / "suites").exists() else ""
    said = shell(f"'{RACEHORSE}' init {update} {flags} 2>&1 || echo 'init failed'", folder)
    if "had a round" in said:
        return False
    if said.endswith("init failed\n"):
        sys.exit(said)
    return True


def gate() -> None:
    """`init` and the gate get the same limit. The last seed runs beside a spinning process for each core."""
    for project in chosen():
        folder, seconds = prepare(project), SECONDS
        while not init(project, folder, flags := f"{selection(project)} --max-time {seconds}s"):
            seconds *= 3
        for seed, busy in ((1, 0), (2, 0), (3, os.cpu_count() or 1)):
            with busy_processes(busy):
                report = racehorse(f"{flags} --seed {seed}", folder).report
            keep(f"{project.name}.seed{seed}", report)
            print(f"{project.name}, {seconds} s, seed {seed}: {'green' if is_green(report) else 'red'}", flush=True)
            describe_red_tests(report)


def is_green(report: Report) -> bool:
    return not any(test["fails_gate"] for test in report["tests"])


def row(name: str, reports: list[Report], gates: list[Report]) -> str:
    tests = [test for report in reports for test in report["tests"]]
    verdicts = Counter(test["verdict"] for test in tests)
    others = ", ".join(f"{count} `{verdict}`" for verdict, count in verdicts.most_common() if verdict != "pass")
    margins = sum("margin" in test for test in tests)
    covered = sum(any("covered" in engine for engine in test["engines"]) for test in tests) / len(tests)
    ours, own = (sum(report[field] for report in reports) for field in ("seconds", "own_runner"))
    green = f"{sum(map(is_green, gates))} of {len(gates)}"
    return f"| {name} | {len(tests):,} | {others} | {margins} | {covered:.0%} | {ours:.0f} s | {ours / own:.1f} | {green} |"


def totals() -> None:
    print("| project | tests | other than `pass` | margins | `covered` | time | in runs of its runner | green gates |")
    print("| --- | ---: | --- | ---: | ---: | ---: | ---: | ---: |")
    groups = {project.name: [project] for project in chosen()} | TRIAL | {"all": chosen()}
    for name, projects in groups.items():
        gates = [kept(file.stem) for project in projects for file in REPORTS.glob(f"{project.name}.seed*")]
        print(row(name, [kept(project.name) for project in projects], gates))


def parts() -> None:
    """Crates on tokio, where every check runs to its end at a small budget."""
    for crate in (crate for crate in ON_TOKIO if is_chosen(crate.name)):
        report = racehorse(f"{crate.targets} --budget 300ms", prepare(crate)).report
        keep(f"{crate.name}.parts", report)
        print(f"{crate.name}: {dict(Counter(test['verdict'] for test in report['tests']))}", flush=True)
        describe_red_tests(report)


if __name__ == "__main__":
    main([stress, gate, totals, parts])
