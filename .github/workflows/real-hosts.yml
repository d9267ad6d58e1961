# Runs Hedgerow where only the real system can say whether the sandbox holds.
name: Windows and macOS

on: [push, pull_request, workflow_dispatch]

permissions:
  contents: read

jobs:
  windows:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2022, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal --no-self-update
      - run: cargo build --locked -p hedgerow-cli
      - run: cargo test --locked -p hedgerow-policy -p hedgerow-windows
      - name: Switch on the firewall, which setup requires
        run: Set-NetFirewallProfile -All -Enabled True
      - name: Set up
        run: target/debug/hedgerow setup
      - name: Set up again
        run: target/debug/hedgerow setup
      - run: target/debug/hedgerow doctor
      - if: ${{ !cancelled() }}
        run: "cargo test --locked -p hedgerow-cli --test windows -- --ignored enforced:: git::"
      - name: Remove
        if: ${{ !cancelled() }}
        run: target/debug/hedgerow setup --remove
      - name: Check that nothing is left
        if: ${{ !cancelled() }}
        run: |
          $left = @(
            Get-LocalUser | Where-Object Name -like 'hedge-*'
            Get-LocalGroup | Where-Object Name -like 'Hedgerow-*'
            Get-NetFirewallRule | Where-Object DisplayName -like 'Hedgerow-*'
            Get-ChildItem $env:ProgramFiles -Filter 'Hedgerow Sandbox'
            icacls target\debug | Select-String 'S-1-5-21-'
          )
          if ($left) { throw "Left behind: $left" }
          exit 0

  macos:
    runs-on: macos-15
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal --no-self-update
      - run: cargo build --locked -p hedgerow-cli
      - run: target/debug/hedgerow doctor
      - if: ${{ !cancelled() }}
        run: cargo test --locked --workspace
