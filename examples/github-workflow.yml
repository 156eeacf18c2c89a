# Copy this to .github/workflows/, and set TOOL. The matrix is that of your rocm-ci.toml.
name: ROCm matrix

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]
  push:
    branches: [develop]

permissions:
  contents: read

# Values reach the shell as variables, so that a branch name never becomes code.
env:
  # Write the address here: a fork's pull request is not given the repository's variables.
  TOOL: git+https://git.example.com/tools/rocm-build-doctor.git@COMMIT
  BASE: ${{ github.base_ref }}
  # A pull request is checked by its target's rocm-ci.toml. Adding this label starts a run that
  # uses its own file. A later push is not trusted until the label is added again.
  TRUST: ${{ github.event.label.name == 'trust-config' && 'yes' || '' }}

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx install "$TOOL"
      - id: plan
        run: |
          matrix=$(rocm-ci plan --source . ${BASE:+--base "$BASE"} ${TRUST:+--trust-config} --format github)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  cell:
    needs: plan
    name: ${{ matrix.id }}
    # A cell that tests needs a runner of your own, with its GPU as a label, such as gfx90a.
    runs-on: ${{ matrix.gpu && matrix.gpu_name || 'ubuntu-24.04' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - name: Make room for ROCm, since a hosted runner promises only 14 GB
        if: ${{ runner.environment == 'github-hosted' }}
        run: sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /opt/hostedtoolcache/CodeQL
      - uses: actions/checkout@v5
      - run: pipx install --force "$TOOL"
      - env:
          CELL: ${{ matrix.id }}
        run: >-
          rocm-ci run --source . ${BASE:+--base "$BASE"} ${TRUST:+--trust-config} --cell "$CELL"
          --require-gpu --fail-on new --out "$RUNNER_TEMP/out"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: cell-${{ matrix.slug }}
          path: |
            ${{ runner.temp }}/out
            !${{ runner.temp }}/out/artifacts
          overwrite: true
      - name: Keep the packages, if rocm-ci.toml asks for artifacts
        uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.slug }}
          path: ${{ runner.temp }}/out/artifacts
          if-no-files-found: ignore
          overwrite: true

  report:
    needs: [plan, cell]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - run: pipx install "$TOOL"
      - uses: actions/download-artifact@v5
        with:
          pattern: cell-*
          path: cells
      # With the plan at hand, a cell whose runner never reported fails the run.
      - env:
          PLAN: ${{ needs.plan.outputs.matrix }}
        run: |
          printf '%s' "$PLAN" > plan.json
          rocm-ci report cells --plan plan.json --fail-on new --format markdown >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: rocm-ci-report
          overwrite: true
