name: explore

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: The seed of a run to repeat
        required: false

permissions:
  contents: read

jobs:
  explore:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .github/scripts/use-rust.sh
      - run: cargo run --release --locked -- explore --target reference --strict --seed "$SEED" --for 1h --out explored
        env:
          SEED: ${{ inputs.seed || github.run_id }}
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: findings
          path: explored
          overwrite: true

  deep-sweep:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .github/scripts/use-rust.sh
      - run: cargo run --release --locked -- run --deep --scenario 'sweep-*' --out swept
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: deep-sweep
          path: swept
          overwrite: true

  mutants:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .github/scripts/use-rust.sh
      - run: cargo test --locked --workspace --test mutants -- --ignored --skip stores
