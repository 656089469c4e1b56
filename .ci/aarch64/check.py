#!/usr/bin/env python3
"""Checks racehorse's verdicts in the emulated aarch64 system. With no names, it runs the short sample of .ci/run."""

import json
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from packages import CROSS, HERE, ROOT, WORK, native_rustc
from system import emulate, parser, set_up

FIXTURES = "--locked --manifest-path fixtures/Cargo.toml"
# A search ends soon after its first finding. Under emulation a budget counts in real time.
AMPLE = "--budget 5min"
UNTIL_FOUND = f"--engine explore {AMPLE}"
ONE_COPY = "--engine explore --threads 1 --runs 1"
# Emulation is about 40 times as slow.
PATIENTLY = "--timeout 120s"


@dataclass
class Run:
    status: int
    printed: str
    report: Any

    def expect(self, holds: object, what: str) -> None:
        if not holds:
            sys.exit(f"{self.printed}\nexpected {what}")

    def says(self, text: str) -> None:
        self.expect(text in self.printed, f"it to say: {text}")

    def judges(self, count: int, right: Callable[[str], str]) -> None:
        tests = self.report["tests"] if self.report else []
        self.expect(len(tests) == count, f"{count} tests")
        for test in tests:
            self.expect(test["verdict"] in right(test["name"]).split(), f"{test['name']} to be {right(test['name'])}")

    def codes_not_checked(self) -> list[str]:
        return sorted(gap["code"] for gap in self.report["not_checked"])


def racehorse(arguments: str, folder: str = ".") -> Run:
    report = WORK / "report.json"
    report.unlink(missing_ok=True)
    flags = "" if arguments.startswith(("replay", "doctor")) else f"{PATIENTLY} --json {shlex.quote(str(report))}"
    status, printed = emulate(f"cd {shlex.quote(folder)} && cargo-racehorse {arguments} {flags}", GIVEN.pages, GIVEN.seconds)
    return Run(status, printed, json.loads(report.read_text()) if report.exists() else None)


def first_finding() -> None:
    """The README's, with the default engines."""
    found = racehorse(f"{FIXTURES} -p races lost_update::tests::buggy {AMPLE} --verbose")
    found.judges(1, lambda _: "race")
    for text in ["an id was issued twice", "the static races::lost_update::NEXT", "held back before store NEXT", "reused process"]:
        found.says(text)
    token = found.report["tests"][0]["findings"][0]["replay"]
    again = racehorse(f"replay {token} {FIXTURES} -p races")
    again.expect(again.status == 1 and "Searching" not in again.printed, "the schedule to replay")
    again.says("held back before store NEXT")


def tokens() -> None:
    """Each processor's token shows the failure on the other."""
    test = f"{FIXTURES} -p races lost_update::tests::buggy {UNTIL_FOUND}"

    def on_the_host(arguments: str) -> Run:
        done = subprocess.run([WORK / "bin/cargo-racehorse", *arguments.split()], cwd=ROOT, capture_output=True, text=True)
        return Run(done.returncode, done.stdout + done.stderr, None)

    for make, replay in [(on_the_host, racehorse), (racehorse, on_the_host)]:
        token = re.findall(r"replay (rh1\S+)", make(test).printed)[0]
        again = replay(f"replay {token} {FIXTURES} -p races")
        again.expect(again.status == 1, "the failure to come again")
        again.says("an id was issued twice")


def barriers() -> None:
    sound = racehorse(f"{FIXTURES} -p memory-model {ONE_COPY} --rounds 20 sound::a_fence_in sound::a_flag sound::one_way")
    sound.judges(4, lambda _: "pass")
    sound.expect(sound.codes_not_checked() == ["unseen-ordering"] * 2, "only the two flags in assembly to be listed")
    racy = racehorse(f"{FIXTURES} -p memory-model {ONE_COPY} {AMPLE} no_full_fence beside_the_loader passing_without_release")
    racy.judges(4, lambda _: "race")
    racy.expect("x86" not in racy.printed, "no word of x86")


def fixtures() -> None:
    found = racehorse(f"{FIXTURES} -p races -p runtimes buggy {UNTIL_FOUND}")
    found.judges(18, lambda _: "race")
    found.expect(all(test["findings"][0].get("replay") for test in found.report["tests"]), "a replay for each")
    racehorse(f"{FIXTURES} -p races -p runtimes tests::fixed --budget 200ms").judges(18, lambda _: "pass")


def litmus() -> None:
    racehorse(f"{FIXTURES} -p memory-model {ONE_COPY} --rounds 80 ::forbidden:: sound:: --skip more_memory").judges(26, lambda _: "pass")
    racehorse(f"{FIXTURES} -p memory-model {ONE_COPY} {AMPLE} ::allowed::").judges(13, lambda _: "race")


def c_project() -> None:
    racehorse(f"--exact racy {UNTIL_FOUND}", "fixtures/cmake/programs").judges(1, lambda _: "race")
    racehorse("--exact safe --rounds 20", "fixtures/cmake/programs").judges(1, lambda _: "pass")


def googletest() -> None:
    run = racehorse("--engine explore --rounds 40", str(HERE / "googletest"))
    run.judges(6, lambda name: "race conflict" if "Race." in name else "pass")
    run.expect(run.codes_not_checked().count("unseen-ordering") == 1, "the outlined atomics to be listed")
    run.says("`swap_in(int)` has an atomic instruction")
    run.expect("__aarch64_" not in run.printed, "no word of libgcc's statics")


def libc() -> None:
    """What `cargo test` asks of the stand-ins for libc, libstdc++ and the kernel."""
    for files, count, flags, right in [
        (["locks.c", "kernel.c", "library.cc"], 45, f"{ONE_COPY} --rounds 4", "pass"),
        (["racy.c", "racy.cc"], 12, "--engine explore --rounds 30", "race conflict"),
    ]:
        sources = [str(ROOT / "harness/tests/end_to_end/unseen" / file) for file in files]
        (WORK / "libc").mkdir(exist_ok=True)
        (WORK / "libc/suite.yaml").write_text(json.dumps({"sources": [{"library": {"sources": sources}}]}))
        racehorse(f"--suite suite.yaml {flags}", str(WORK / "libc")).judges(count, lambda _: right)


def rewriter() -> None:
    """Elsewhere the host's rustc loads it. Here Debian's for aarch64 compiles it, loads it, and compiles the probe."""
    root, scratch = native_rustc(), WORK / "tmp"
    rustc = f"LD_LIBRARY_PATH={root}/usr/lib/{CROSS}:{root}/lib/{CROSS} {root}/usr/bin/rustc --edition=2021 --cap-lints=allow"
    passes = "'-Cpasses=forceattrs tsan-module function(tsan)' -Cllvm-args=-force-attribute=sanitize_thread"
    status, printed = emulate(
        f"""set -e
        {rustc} harness/rewriter/lib.rs --crate-type=cdylib -Copt-level=1 -Clinker=cc -o {scratch}/rewriter.so
        cp harness/rewriter/probe.rs.txt {scratch}/probe.rs
        LD_PRELOAD={scratch}/rewriter.so {rustc} {scratch}/probe.rs --crate-type=lib --emit=obj {passes} -o {scratch}/probe.o
        nm {scratch}/probe.o""",
        GIVEN.pages,
        GIVEN.seconds,
    )
    for hook in ["__tsan_atomic64_compare_exchange_weak", "__tsan_atomic8_fetch_max", "__tsan_asm\n", "__tsan_asm_syscall"]:
        Run(status, printed, None).says(hook)


def doctor() -> None:
    run = racehorse("doctor --engine threads,explore")
    run.expect(run.status == 0, "each engine to work")
    for text in [f"pages of {GIVEN.pages} KiB", "reuse works"]:
        run.says(text)


SAMPLE = [first_finding]
CHECKS = {check.__name__: check for check in [*SAMPLE, barriers, tokens, fixtures, litmus, c_project, googletest, libc, rewriter, doctor]}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("names", nargs="*", metavar="NAME", help=f"`all`, or some of: {' '.join(CHECKS)}")
    GIVEN = options.parse_args()
    if unknown := set(GIVEN.names) - {"all", *CHECKS}:
        options.error(f"no check is called {', '.join(unknown)}")
    set_up()
    for check in CHECKS.values() if "all" in GIVEN.names else [CHECKS[name] for name in GIVEN.names] or SAMPLE:
        began = time.monotonic()
        check()
        print(f"{check.__name__}: right, with pages of {GIVEN.pages} KiB ({time.monotonic() - began:.0f} s)", flush=True)
