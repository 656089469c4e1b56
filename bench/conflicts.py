#!/usr/bin/env python3
"""The gate on published tests whose copies conflict. Usage: bench/conflicts.py [SECTION]...

BENCH_CRATES narrows it to some crates.
"""

import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from projects import Crate, is_chosen, prepare
from run import RACEHORSE, main, racehorse, shell

SEEDS = range(1, 6)
# Each crate's version, its targets, and filters for the tests that have conflicts.
FLAGGED = {
    "dotenvy": ("0.15.7", "", "test_default_location test_from_ test_child_dir test_ignore_bom test_issue_12 test_var"),
    "tempfile": ("3.27.0", "--test namedtempfile --test tempdir", "test_persist test_temppath_persist test_reseed tempdir/main"),
    "lru": ("0.19.2", "--lib", "test_pop_panicking_key"),
    "futures-intrusive": ("0.5.0", "--test timer", ""),
    "concurrent-queue": ("2.5.0", "--test bounded --test unbounded", "drops"),
    "r2d2": ("0.8.10", "--lib", "conns_drop_on_pool_drop test_drop_on_broken test_connection_customizer"),
    "rayon": ("1.12.0", "--lib", "count_repeat_n_clones"),
    "tokio": ("1.55.0", "--features full,test-util --test uds_stream", "abstract"),
}
IDS = """
#[allow(missing_docs)]
pub mod planted {
    use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
    static NEXT: AtomicU64 = AtomicU64::new(0);
    pub fn next_id() -> u64 { BODY }
}
"""
SOUND = "NEXT.fetch_add(1, SeqCst)"
LOST_UPDATE = "let id = NEXT.load(SeqCst); NEXT.store(id + 1, SeqCst); id"


@dataclass
class Plant:
    crate: str
    test: str
    file: str
    # The test takes two ids after the first such text, while it still needs what the copies fight over.
    after: str


PLANTS = [
    Plant("dotenvy", "test_from_path", "tests/test-from-path.rs", "from_path(&path)?;"),
    Plant("dotenvy", "test_default_location_override", "tests/test-default-location-override.rs", "dotenv_override()?;"),
    Plant("tempfile", "test_persist", "tests/namedtempfile.rs", "let mut f = tmpfile.persist(&persist_path).unwrap();"),
    Plant("tempfile", "test_reseed", "tests/namedtempfile.rs", "assert_eq!(5, attempts);"),
    Plant("lru", "tests::test_pop_panicking_key_drop_keeps_list_consistent", "src/lib.rs", "ARMED.store(true, Ordering::SeqCst);"),
    Plant("futures-intrusive", "local_timer_service_tests::can_use_timer_as_trait_object", "tests/timer.rs", "TEST_CLOCK.set_time(340);"),
]


def flagged_crates() -> list[Crate]:
    return [Crate(name, version, targets) for name, (version, targets, _) in FLAGGED.items() if is_chosen(name)]


def init(folder: Path, arguments: str) -> None:
    """Only `--update` takes filters."""
    (folder / "suites").mkdir(exist_ok=True)
    (folder / "suites" / "default.yaml").write_text("version: 1\n")
    shell(f"{shlex.quote(RACEHORSE)} init --update {arguments}", folder)


def gate() -> None:
    for crate in flagged_crates():
        folder, arguments = prepare(crate), f"{FLAGGED[crate.name][2]} {crate.targets}"
        init(folder, arguments)
        for seed in SEEDS:
            run = racehorse(f"{arguments} --seed {seed}", folder)
            tests = run.report["tests"]
            red = [f"{test['name']} ({test['verdict']})" for test in tests if test["fails_gate"]]
            worst = Counter(max(finding["verdict"] for finding in test["findings"]) for test in tests if test["findings"])
            print(f"{crate.name}, seed {seed}: {', '.join(red) or 'green'}; {dict(worst)}, {run.seconds:.0f} s", flush=True)


@contextmanager
def restored(*files: Path) -> Iterator[None]:
    texts = {file: file.read_text() for file in files}
    try:
        yield
    finally:
        for file, text in texts.items():
            file.write_text(text)


def planted() -> None:
    for crate in flagged_crates():
        for plant in (plant for plant in PLANTS if plant.crate == crate.name):
            folder = prepare(crate)
            library, test = folder / "src" / "lib.rs", folder / plant.file
            arguments = f"--exact {plant.test} " + ("--lib" if test == library else f"--test {test.stem}")
            next_id = f"{'crate' if test == library else crate.name.replace('-', '_')}::planted::next_id()"
            with restored(library, test):
                test.write_text(test.read_text().replace(plant.after, f"{plant.after}\nassert!({next_id} < {next_id});", 1))
                source = library.read_text()
                library.write_text(source + IDS.replace("BODY", SOUND))
                init(folder, arguments)
                before = racehorse(arguments, folder).report["tests"][0]["verdict"]
                library.write_text(source + IDS.replace("BODY", LOST_UPDATE))
                after = Counter(racehorse(f"{arguments} --seed {seed}", folder).report["tests"][0]["verdict"] for seed in SEEDS)
            print(f"{crate.name}, {plant.test}: {before}, and with the lost update {dict(after)}", flush=True)


if __name__ == "__main__":
    main([gate, planted])
