name: racehorse

on:
  pull_request:
  merge_group:
  push:
    branches: [main, master]

permissions:
  contents: read

jobs:
  racehorse:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Install racehorse
        run: "cargo install --locked --path harness racehorse"
      - name: Stress the tests
        run: "cargo racehorse --junit racehorse.xml --html racehorse.html"
      - name: Keep the reports
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: racehorse
          path: |
            racehorse.xml
            racehorse.html
