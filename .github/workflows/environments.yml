# Builds each environment from its vendor's real image and repositories, and the canary in it.
# The tests can use only dummy repositories, so this is what finds a renamed package or address.
name: Environments

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-24.04
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx install .
      - id: list
        shell: bash
        run: |
          names=$(rocm-ci env verify --list | jq -Rnc '[inputs]')
          echo "names=$names" >> "$GITHUB_OUTPUT"

  canary:
    needs: list
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # UBI has only part of RHEL, and a hosted runner has no subscription.
    continue-on-error: ${{ startsWith(matrix.name, 'rhel-') }}
    strategy:
      fail-fast: false
      matrix:
        name: ${{ fromJSON(needs.list.outputs.names) }}
    steps:
      - uses: actions/checkout@v5
      - name: Free disk space, since only 14 GB are promised
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - run: pipx install .
      - env:
          NAME: ${{ matrix.name }}
        run: rocm-ci env verify "$NAME" --engine docker --out "$RUNNER_TEMP/out"
      - if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP/out/summary.md" >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ failure() }}
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: ${{ runner.temp }}/out
