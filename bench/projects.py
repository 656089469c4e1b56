"""The published projects that the benchmarks run, pinned, and how each gets ready. No test is edited."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from run import ENV, WORK, fetch, shell

UNUSED_TABLES = r"\[\[(bench|example)\]\]|\[.*dev-dependencies\.(criterion|bencher)\]|\[target.*freebsd.*dev-dependencies"


@dataclass
class Crate:
    name: str
    version: str
    # Flags that cargo, nextest and racehorse all take.
    targets: str = ""
    # A command that is run in its folder first.
    setup: str = "true"
    # Tests that compute or sleep for seconds, and so would each take racehorse minutes. Neither it nor nextest runs them.
    left_out: str = ""


@dataclass
class DebianSource:
    name: str
    version: str
    # For CMake.
    options: str
    # As for a crate. Each is a program or a GoogleTest case.
    left_out: str = ""


Project = Crate | DebianSource

ON_TOKIO = [
    Crate("mea", "0.6.7"),
    Crate("bb8", "0.9.0"),
    Crate("actify", "0.9.1"),
    Crate("rsactor", "0.17.0"),
]
TRIAL: dict[str, list[Project]] = {
    "ordinary": [
        Crate("smallvec", "1.15.1"),
        Crate("anyhow", "1.0.98"),
        Crate("bytes", "1.12.2", left_out="advance_bytes_mut_remaining_capacity"),
        Crate("dotenvy", "0.15.7"),
        Crate("slab", "0.4.12"),
        Crate("csv", "1.4.0", "--lib"),
        Crate("heck", "0.5.0"),
        Crate("strsim", "0.11.1"),
        Crate("arrayvec", "0.7.9"),
        Crate("textwrap", "0.16.2"),
        Crate("http", "1.6.0", left_out="test_headermap_adaptive_hashing header_map_fuzz"),
        Crate("quick-xml", "0.43.0", left_out="billion_laughs"),
        Crate("pulldown-cmark", "0.13.6"),
        Crate("httparse", "1.10.1", left_out="test_all_utf8_char_in_paths"),
        Crate("typenum", "1.18.0"),
        Crate("xmlparser", "0.13.6"),
        Crate("wide", "0.7.33", left_out="_atan2 _sum"),
        Crate("euclid", "0.22.14"),
        Crate("gimli", "0.34.1", "--lib"),
        Crate("svgtypes", "0.16.2"),
        Crate("roxmltree", "0.21.3"),
        Crate("simplecss", "0.2.2"),
    ],
    "concurrent": [
        Crate("once_cell", "1.21.4"),
        Crate("event-listener", "5.4.2"),
        Crate("thread_local", "1.1.10"),
        Crate("threadpool", "1.8.1", left_out="massive_task set_num_threads repeate_join no_fun_or_joy"),
        Crate("r2d2", "0.8.10"),
        Crate("async-broadcast", "0.7.2"),
        Crate("blocking", "1.7.0", left_out="read write"),
    ],
    "applications": [
        # Its own lock file has a tokio from before the tasks that racehorse varies.
        Crate("mini-redis", "0.4.1", setup="rm -f Cargo.lock && cargo update tokio --precise 1.55.0"),
        Crate("tiny_http", "0.12.2"),
        Crate("tftpd", "1.0.0", "--lib"),
        Crate("hexyl", "0.17.0"),
    ],
    "C and C++": [
        DebianSource("cjson", "1.7.15-1+deb12u4", "-DENABLE_CJSON_UTILS=ON -DENABLE_CUSTOM_COMPILER_FLAGS=OFF"),
        DebianSource(
            "snappy",
            "1.1.9-3",
            "-DSNAPPY_BUILD_BENCHMARKS=OFF -DBUILD_SHARED_LIBS=ON",
            left_out="Snappy.RandomData Snappy.AppendSelfPatternExtensionEdgeCasesExhaustive",
        ),
        DebianSource(
            "leveldb",
            "1.23-4",
            "-DLEVELDB_BUILD_BENCHMARKS=OFF -DBUILD_SHARED_LIBS=ON",
            left_out="issue178_test issue320_test fault_injection_test",
        ),
    ],
}


def is_chosen(name: str) -> bool:
    return name in (os.environ.get("BENCH_CRATES", "").split() or [name])


def prepare(project: Project) -> Path:
    """A copy with no suite but what it needs to be built."""
    folder = prepare_crate(project) if isinstance(project, Crate) else unpack(project)
    shutil.rmtree(folder / "suites", ignore_errors=True)
    if isinstance(project, DebianSource):
        (folder / "suites").mkdir()
        (folder / "suites/default.yaml").write_text(f"sources:\n  - cmake: {{ source: .., options: {project.options.split()} }}\n")
    return folder


def prepare_crate(crate: Crate) -> Path:
    """Benchmarks and examples would take longer to build than the tests. One target folder serves all crates."""
    folder = fetch(crate.name, crate.version)
    tables = re.split(r"(?m)^(?=\[)", (folder / "Cargo.toml").read_text())
    kept = "".join(table for table in tables if not re.match(UNUSED_TABLES, table))
    if kept != "".join(tables):
        (folder / "Cargo.toml").write_text(kept)
    for file in [*folder.glob("benches/**/*.rs"), *folder.glob("examples/**/*.rs"), *folder.glob("rust-toolchain*")]:
        file.unlink()
    ENV["CARGO_TARGET_DIR"] = str(WORK / "trial-target")
    shell(crate.setup, folder)
    return folder


def unpack(source: DebianSource) -> Path:
    folder = WORK / source.name
    if not folder.exists():
        shell(f"apt-get source --download-only {source.name}={source.version}", WORK)
        shell(f"dpkg-source -x {source.name}_{source.version}.dsc {folder}", WORK)
    return folder
