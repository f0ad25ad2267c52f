name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: python:3.14-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Fetch the Pico firmware, which the tests never download themselves
        run: python3 tools/run.py flash --board pico-emulator
      - run: .ci/run
