# A bug that real threads cannot show on x86.
version: 1
engines: [loom]

sources:
  - cargo: { manifest: ../fixtures/weak-memory/Cargo.toml }

xfail:
  - { test: tests::buggy, matches: the flag overtook the message, strict: true, reason: planted bug }
