name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        node: [20, 22, 24]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
      # Ubuntu keeps user namespaces, and so bubblewrap, from ordinary users.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # As root, so that the tests can install the programs that they drive.
      - run: sudo env "PATH=$PATH" bash .ci/run

  install:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        node: [20, 22, 24]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
      - run: sudo apt-get update && sudo apt-get install -y gcc-aarch64-linux-gnu
      - run: npm run check:install -- "$(command -v node)"
