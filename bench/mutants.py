#!/usr/bin/env python3
"""`mutate` on published crates. Usage: bench/mutants.py [SECTION]...

BENCH_CRATES narrows it to some crates, and BENCH_FLAGS is added to every command. Each report is kept in target/bench, to be read.
"""

import json
import os
import random
import re
import statistics
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from conflicts import restored
from projects import Crate, is_chosen, prepare
from run import WORK, Run, main, racehorse

Mutant = dict[str, Any]

# Each with its version, and the flags that choose its tests.
CRATES = {
    "atomic-waker": ("1.1.2", ""),
    "parking": ("2.2.1", ""),
    "append-only-vec": ("0.1.10", "--lib"),
    "diatomic-waker": ("0.2.3", "--lib"),
    "thread_local": ("1.1.10", "--lib"),
    "oneshot": ("0.2.1", "--features std,async"),
    "triple_buffer": ("9.0.1", "--lib"),
    "rtrb": ("0.4.1", "--test lib"),
    "waitgroup": ("0.1.2", ""),
    "seqlock": ("0.2.0", ""),
}
CHANGED_IN_THE_SOURCE = ["atomic-waker", "thread_local", "oneshot"]
# In all, after each of those crates.
MUTANTS_BY_THEN = [10, 20, 30]
ORDERING = r"\b(?:\w+::)*(?:Acquire|Release|AcqRel|SeqCst)\b"
PATH = "core::sync::atomic::Ordering::"
OPERATORS = {"fetch_add": "old.wrapping_add(operand)", "fetch_sub": "old.wrapping_sub(operand)", "fetch_or": "old | operand", "fetch_and": "old & operand", "fetch_xor": "old ^ operand", "swap": "operand"}


def chosen(names: list[str]) -> list[str]:
    return list(filter(is_chosen, names))


def folder_of(name: str) -> Path:
    return prepare(Crate(name, CRATES[name][0]))


def run_in(name: str, arguments: str) -> Run:
    return racehorse(f"{arguments} {CRATES[name][1]} {os.environ.get('BENCH_FLAGS', '')}", folder_of(name))


@cache
def mutants_of(name: str, flags: str = "") -> list[Mutant]:
    run = run_in(name, f"mutate {flags}")
    (WORK / f"mutants-{name}{flags.replace(' ', '')}.json").write_text(json.dumps(run.report))
    mutants: list[Mutant] = run.report["mutants"]
    return mutants


def tally(mutants: list[Mutant]) -> str:
    counts = Counter(mutant["outcome"] for mutant in mutants)
    return " | ".join(str(counts[outcome]) for outcome in ("caught", "missed", "unshared", "undecided"))


def scores() -> None:
    print("| crate | caught | missed | unshared | undecided | with --api | missed | unshared | undecided |", flush=True)
    for name in chosen(list(CRATES)):
        print(f"| {name} | {tally(mutants_of(name))} | {tally(mutants_of(name, '--api'))} |", flush=True)


def sameness() -> None:
    for name in chosen(CHANGED_IN_THE_SOURCE):
        first, again = ([{**one, "seconds": 0} for one in mutants_of(name, flags)] for flags in ("", "--jobs 3"))
        print(f"{name}: {sum(one in again for one in first)} of {len(first)} have the same outcome, test, rounds and token", flush=True)


def changed(text: str, mutant: Mutant) -> str | None:
    """The source with the mutant's change, if that can be made to the text of its one call."""
    start = sum(map(len, text.splitlines(keepends=True)[: mutant["location"]["line"] - 1])) + mutant["column"] - 1
    call = re.compile(r"([\w:]+)\(((?:[^()]|\([^()]*\))*)\)").match(text, start)
    if not call:
        return None
    before, (name, arguments), after = text[:start], call.groups(), text[call.end() :]
    receiver = re.search(r"((?:\w+(?:\(\))?\s*\.\s*)*\w+(?:\(\))?)\s*\.$", before)
    has_a_receiver = receiver and before[: receiver.start()].rstrip()[-1] != "."
    words = [word.strip() for word in arguments.rstrip(", \n").split(",")]
    match mutant["change"]:
        case "relaxed" if re.search(ORDERING, arguments):
            return f"{before}{name}({re.sub(ORDERING, PATH + 'Relaxed', arguments)}){after}"
        case "no-fence":
            return f"{before}let _ = {arguments}{after}" if after.startswith(";") else None
        case "lost-wake" if receiver and has_a_receiver and name != "wake":
            return f"{before[: receiver.start()]}{{ let _ = &{receiver[1]}; }}{after}"
        case "split" if receiver and has_a_receiver and (name in OPERATORS or name.startswith("compare_exchange")):
            orderings = {word.rsplit("::")[-1] for word in words[1 if name in OPERATORS else 2 :]}
            load, store = (PATH + ("SeqCst" if "SeqCst" in orderings else half if orderings & {half, "AcqRel"} else "Relaxed") for half in ("Acquire", "Release"))
            if name in OPERATORS:
                rest = f"let operand = {words[0]}; let old = it.load({load}); it.store({OPERATORS[name]}, {store}); old"
            else:
                rest = f"let old = it.load({load}); if old == {words[0]} {{ it.store({words[1]}, {store}); Ok(old) }} else {{ Err(old) }}"
            return f"{before[: receiver.start()]}({{ let it = &{receiver[1]}; {rest} }}){after}"
    return None


def source() -> None:
    """Also gives the cost, since it rebuilds and runs."""
    agreed, total = 0, 0
    for name in chosen(CHANGED_IN_THE_SOURCE):
        folder, mutants = folder_of(name), mutants_of(name)
        failing = lambda run: {test["id"] for test in run.report["tests"] if test["fails_gate"]}
        known = failing(run_in(name, "--engine explore"))
        file_of = lambda mutant: folder / Path(mutant["location"]["file"])
        possible = [mutant for mutant in mutants if mutant["outcome"] != "undecided" and changed(file_of(mutant).read_text(), mutant)]
        seconds = []
        random.Random(0).shuffle(possible)
        # Where threads never met, the two could hardly disagree.
        for mutant in sorted(possible, key=lambda mutant: mutant["outcome"] == "unshared")[: MUTANTS_BY_THEN[CHANGED_IN_THE_SOURCE.index(name)] - total]:
            with restored(file := file_of(mutant)):
                file.write_text(changed(file.read_text(), mutant) or "")
                run = run_in(name, "--engine explore")
            is_red = bool(failing(run) - known)
            agreed, total = agreed + (is_red == (mutant["outcome"] == "caught")), total + 1
            seconds.append(run.seconds)
            print(f"| {name} | {mutant['change']} | {file.name}:{mutant['location']['line']} | {mutant['outcome']} | {'red' if is_red else 'green'} |", flush=True)
        # Each core checks a mutant of its own.
        each = statistics.mean(mutant["seconds"] for mutant in mutants) / (os.cpu_count() or 1)
        print(f"{name}: a mutant takes {each:.2f} s, 1/{statistics.mean(seconds) / each:.0f} of a rebuild and run", flush=True)
    print(f"{agreed} of {total} agree")


if __name__ == "__main__":
    main([scores, sameness, source])
