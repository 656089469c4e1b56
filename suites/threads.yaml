# Real threads on the fixtures whose bugs lie between copies. The feature makes threads meet inside each
# window, so every bug has to show and `strict` cannot flake.
version: 1
engines: [threads]
threads: 4
runs: 4
rounds: 4

sources:
  - cargo: { manifest: ../fixtures/races/Cargo.toml, features: [force-overlap] }
    include: ["{check_then_act,first_use,lock_order,long_private_work,lost_update,scratch_buffer,stale_length,torn_pair}::*"]

xfail:
  - { test: "lock_order::*::buggy", kind: deadlock, strict: true, reason: planted bug }
  - test: "{check_then_act,first_use,long_private_work,lost_update,scratch_buffer,stale_length,torn_pair}::*::buggy"
    kind: panic
    strict: true
    reason: planted bug
