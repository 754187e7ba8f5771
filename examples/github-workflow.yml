# Copy to .github/workflows/recovery.yml in LoopX's repository, and set AFTERCRASH below to what pip
# should install: a git+https URL with a commit, or a wheel's URL.
name: Recovery

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: recovery-${{ github.ref }}
  cancel-in-progress: true

env:
  # Written out, since a fork's pull request gets none of the repository's variables or secrets.
  AFTERCRASH: git+https://example.com/aftercrash.git@COMMIT
  SCENARIOS: loopx.ownership loopx.settlement loopx.turn

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # The pull request's merge commit, whose first parent is the base.
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v4
        with:
          node-version: "24"
      - run: python -m pip install "$AFTERCRASH"
      - name: Compare the pull request with its base
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        # A shard that wrote its report has done its job. The verdict is the next job's.
        run: |
          read -ra scenarios <<< "$SCENARIOS"
          aftercrash compare "${scenarios[@]}" --base "$(git rev-parse HEAD^1)" --head . \
            --shard "$SHARD" --out "$RUNNER_TEMP/out" || test -f "$RUNNER_TEMP/out/report.json"
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/out/report.json
          overwrite: true

  verdict:
    needs: compare
    if: ${{ !cancelled() }} # A shard that died makes the merged report inconclusive, which fails this job.
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install "$AFTERCRASH"
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - run: aftercrash merge shards --out out
      - if: ${{ !cancelled() && hashFiles('out/summary.md') != '' }}
        run: cat out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: recovery-report
          path: out
          overwrite: true
