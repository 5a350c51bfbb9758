name: tests
on: [push, pull_request]

jobs:
  tests:
    runs-on: ubuntu-latest
    env:
      CMAKE_GENERATOR: Ninja
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # --cov-diff needs the history.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: sudo apt-get update && sudo apt-get install -y cmake ninja-build libgtest-dev
      # Set this repository variable to what pip should install the harness from: a wheel or a git+ address.
      - run: pip install "$HARNESS" pytest
        env:
          HARNESS: ${{ vars.HARNESS }}

      # A cache is never rewritten, so each run saves its own and starts from the latest.
      - uses: actions/cache/restore@v4
        with:
          path: build/harness/
          key: harness-${{ runner.os }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: harness-${{ runner.os }}-
      - run: harness run --cov-diff "origin/$BASE" --no-skips
        env:
          BASE: ${{ github.base_ref || github.event.repository.default_branch }}
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: build/harness/
          key: harness-${{ runner.os }}-${{ github.run_id }}-${{ github.run_attempt }}

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports
          path: |
            build/reports/
            cov/
