# Races that fail no assertion, and correct code that must draw no report. Skipped where rust-src is missing.
version: 1
engines: [tsan]
threads: 3
runs: 2
rounds: 3

sources:
  - cargo: { manifest: ../fixtures/Cargo.toml, package: [data-races, runtimes] }
    exclude: ["{rayon_maximum,tokio_balance}::*::buggy"]
    requires: { engine: tsan }

xfail:
  - { test: "*::buggy", kind: data-race, strict: true, reason: planted bug }
