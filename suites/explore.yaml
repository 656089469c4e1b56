# The scheduler on every fixture, as it is. One seed gives one sequence of rounds, so `strict` cannot flake.
version: 1
engines: [explore]
rounds: 100

sources:
  - cargo: { manifest: ../fixtures/Cargo.toml, package: [races, runtimes] }

overrides:
  - { test: "sound::*", rounds: 30 }
  # It takes two forced switches among many places.
  - { test: "aba::*::buggy", rounds: 400 }

x-planted: &planted { strict: true, reason: planted bug }
xfail:
  - { <<: *planted, test: "scratch_buffer::*::buggy", kind: data-race, matches: SCRATCH }
  - { <<: *planted, test: "{lock_order,lost_wakeup,recursive_read}::*::buggy", kind: deadlock }
  - { <<: *planted, test: "aba::*::buggy", matches: handed out twice }
  - { <<: *planted, test: "check_then_act::*::buggy", matches: more slots were taken }
  - { <<: *planted, test: "lost_update::*::buggy", matches: issued twice }
  - { <<: *planted, test: "stale_length::*::buggy", matches: removal index }
  - { <<: *planted, test: "three_threads::*::buggy", matches: two threads held the lock }
  - <<: *planted
    test: "{early_publication,first_use,long_private_work,rayon_maximum,reference_count,scratch_buffer,\
      short_timeout,tokio_balance,torn_pair,wait_without_loop}::*::buggy"
    matches: left == right
