#!/usr/bin/env python3
"""Shows that a racy and a sound C++ project keep their verdicts however they are built.

    bench/builds.py [--all] [--binary PATH]

Each build is a choice for each factor. By default it takes few builds that still hold every pair of choices, and with
--all every combination. It exits 1 if any verdict is wrong, or if a build hides something from the engines.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = ROOT / "fixtures/cmake/matrix"
FACTORS: dict[str, dict[str, list[str]]] = {
    "compiler": {"gcc": ["-DCMAKE_CXX_COMPILER=g++"], "clang": ["-DCMAKE_CXX_COMPILER=clang++"]},
    "libraries": {"static": [], "shared": ["-DBUILD_SHARED_LIBS=ON"]},
    "generator": {"Ninja": ["-GNinja"], "Make": ["-GUnix Makefiles"]},
    "type": {"Debug": ["-DCMAKE_BUILD_TYPE=Debug"], "Release": ["-DCMAKE_BUILD_TYPE=Release"]},
    "LTO": {"off": [], "on": ["-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON"]},
    "visibility": {
        "default": [],
        "hidden": ["-DCMAKE_CXX_VISIBILITY_PRESET=hidden", "-DCMAKE_VISIBILITY_INLINES_HIDDEN=ON"],
    },
}
# The kind of finding that each test of the racy project must have. In the sound one, each must pass.
FINDINGS = {"Store.Appends": "data-race", "Store.Renames": "data-race", "Store.CountsUp": "panic"}
BLINDING = {"unseen-code", "unseen-ordering", "left-control", "one-copy", "unbuildable-target"}

Build = tuple[str, ...]


def pairs(build: Build) -> set[tuple[tuple[int, str], ...]]:
    return set(itertools.combinations(enumerate(build), 2))


def pairwise(builds: list[Build]) -> list[Build]:
    """Picks the build with the most pairs that are still missing, until none is."""
    missing, chosen = set().union(*map(pairs, builds)), []
    while missing:
        chosen.append(max(builds, key=lambda build: len(pairs(build) & missing)))
        missing -= pairs(chosen[-1])
    return chosen


def check(binary: Path, build: Build, folder: Path) -> list[str]:
    """Returns what is wrong with the racy project and with the sound one."""
    options = [option for choices, choice in zip(FACTORS.values(), build) for option in choices[choice]]
    suite, report = folder / "matrix.yaml", folder / "report.json"
    suite.write_text(json.dumps({"sources": [{"cmake": {"source": str(PROJECT), "options": options}}]}))
    report.unlink(missing_ok=True)
    command = [binary, "racehorse", "--suite", suite, "--json", report, "--engine=explore"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    if ended.returncode not in (0, 1):
        print(ended.stderr, file=sys.stderr)
        return [f"exit {ended.returncode}"] * 2
    result = json.loads(report.read_text())
    gaps = sorted({gap["code"] for gap in result["not_checked"]} & BLINDING)
    tests = {tuple(test["id"].split("/")[-2:]): test for test in result["tests"]}

    def is_right(project: str, name: str) -> bool:
        test = tests.get((project, name), {})
        if project == "sound":
            return test.get("verdict") == "pass"
        return test.get("verdict") == "race" and FINDINGS[name] in [finding["kind"] for finding in test["findings"]]

    return [", ".join([name for name in FINDINGS if not is_right(it, name)] + gaps) for it in ("racy", "sound")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--all", action="store_true", help="take every combination")
    parser.add_argument("--binary", type=Path, default=os.environ.get("BENCH_BINARY"), help="the racehorse to use [default: a release build of this checkout]")
    arguments = parser.parse_args()
    if arguments.binary is None:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    binary = arguments.binary or Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release/cargo-racehorse"
    builds = list(itertools.product(*FACTORS.values()))
    builds = builds if arguments.all else pairwise(builds)
    print("|", " | ".join([*FACTORS, "racy", "sound"]), "|")
    print("| --- " * (len(FACTORS) + 2) + "|")
    right, began = 0, time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        for build in builds:
            faults = check(binary.resolve(), build, Path(folder))
            cells = [f"WRONG: {fault}" if fault else verdict for fault, verdict in zip(faults, ["race", "pass"])]
            print("|", " | ".join([*build, *cells]), "|", flush=True)
            right += not any(faults)
    print(f"\n{right} of {len(builds)} builds kept every verdict, in {time.monotonic() - began:.0f} s")
    return int(right < len(builds))


if __name__ == "__main__":
    sys.exit(main())
