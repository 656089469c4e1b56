# An allocator that the tests load at run time. It reports misuse only by printing a warning.
threads: 4
runs: 5
rounds: 60

x-library: &library
  sources: [../fixtures/native/plugin-allocator/tests.c]
  plugins: { ALLOCATOR_PLUGIN: [../fixtures/native/plugin-allocator/plugin.c] }
  libraries: [dl]

x-source: &source
  hooks: { setup: load_plugin, check: all_blocks_are_released }
  fail_on_output: [missing record_stream]

sources:
  - <<: *source
    name: buggy
    library: *library
  - <<: *source
    name: fixed
    library: &fixed { <<: *library, flags: [-DFIXED] }
  - <<: *source
    name: fixed-tsan
    library: *fixed
    engines: [tsan]
    requires: { engine: tsan }
    rounds: 2
  - <<: *source
    name: power
    library: { <<: *fixed, tests: "power_*" }
    requires: { arch: powerpc64 }

xfail:
  - test: test_second_stream_unrecorded
    reason: it misuses the allocator on purpose, to show that the warning is caught
    kind: output
    matches: missing record_stream
    strict: true
  - test: "*/buggy/*/test_two_threads_record_one_block"
    reason: record_stream loads and stores its set of streams in two steps
    kind: output
    matches: missing record_stream
    strict: true
