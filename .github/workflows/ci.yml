name: CI
on: [push, pull_request]
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: .ci/run

  # As a user installs it: the newest release of each dependency, and no extra.
  unpinned:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: pip install .
      - run: vintagelm train experiment=quickstart train.steps=20
        working-directory: ${{ runner.temp }}

  image:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: hadolint/hadolint-action@v3.1.0
      - run: docker build --tag vintagelm .
      - name: Every package is pinned
        run: |
          docker run --rm --entrypoint pip vintagelm freeze --exclude vintagelm > installed.txt
          if grep -vxFf constraints.txt installed.txt; then exit 1; fi
      - name: Train, then find the run finished
        run: |
          docker run --rm --volume work:/workspace vintagelm experiment=quickstart train.steps=20 compile=true
          docker run --rm --volume work:/workspace vintagelm experiment=quickstart train.steps=20 | grep "already finished"
