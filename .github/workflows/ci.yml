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
          python-version: "3.11"
      - run: .ci/run

  image:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: hadolint/hadolint-action@v3.1.0
      - run: docker build --tag vintagelm .
      - name: Train, then find the run finished
        run: |
          docker run --rm --volume work:/workspace vintagelm experiment=quickstart train.steps=20 compile=true
          docker run --rm --volume work:/workspace vintagelm experiment=quickstart train.steps=20 | grep "already finished"
