# racehorse leans on how rustc builds tests and where cargo puts them. This shows a change before it reaches stable.
name: toolchains

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        toolchain: [stable, beta, nightly]
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      RUSTUP_TOOLCHAIN: ${{ matrix.toolchain }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component rust-src --no-self-update
      - name: Try each engine
        run: cargo run --locked -- doctor --engine threads,explore,tsan,loom
      - name: Test
        run: |
          cargo test --locked --no-fail-fast
          cargo test --locked --test end_to_end -- --ignored --skip many_programs --skip switches_of_newer_cargos
      - name: Test cargo's unstable switches
        if: ${{ !cancelled() && matrix.toolchain == 'nightly' }}
        run: cargo test --locked --test end_to_end switches_of_newer_cargos -- --ignored

  unsupported:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Show the one ignored test
        run: cargo test --locked -p racehorse --test stress
