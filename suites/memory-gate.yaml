# Table-driven tests of a device and memory policy, in Rust.
threads: 4
runs: 5
rounds: 50

x-package: &package { manifest: ../fixtures/Cargo.toml, package: memory-gate }

sources:
  - name: light
    cargo: *package
    exclude: ["heavy::*"]
  - name: fixed-tsan
    cargo: *package
    include: ["policy::*", "*::fixed"]
    engines: [tsan]
    requires: { engine: tsan }
    rounds: 2
  # Each copy fills 1 GiB. On a smaller machine this is skipped, with both figures, before any of it starts.
  - name: heavy
    cargo: *package
    include: ["heavy::*"]
    engines: [threads]
    threads: 1024
    runs: 1
    rounds: 1
    requires: { memory: 2TiB }

xfail:
  - test: admission::buggy
    reason: the gate looks for room and takes it in two steps
    kind: panic
    matches: more memory was promised than exists
    strict: true
  - test: device_choice::buggy
    reason: each row of its table sets a variable that all copies share
    kind: panic
    matches: the wrong device was chosen
    resource: MEMORY_GATE_DEVICE
    strict: true
