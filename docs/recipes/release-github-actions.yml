# For .github/workflows/. Each model has self-hosted runners with its name as a label.
name: release
on: workflow_dispatch
permissions:
  contents: read
jobs:
  measure:
    strategy:
      fail-fast: false
      matrix:
        model: [mi210, mi300x, mi355x]
    runs-on: [self-hosted, "${{ matrix.model }}"]
    timeout-minutes: 120
    continue-on-error: true # signoff decides
    steps:
      - uses: actions/checkout@v4
      - run: tb-suite run scenarios/ --rocm /opt/rocm --against rocm=/opt/rocm-reference --out "lab/$(hostname)"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: lab-${{ matrix.model }}
          path: lab
  signoff:
    needs: measure
    if: always()
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: lab-*
          merge-multiple: true
          path: lab
      - run: tb-suite signoff lab/ --models mi210,mi300x,mi355x --scenarios scenarios/
      - if: always()
        run: cat reports/signoff/summary.md >>"$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: signoff
          # The page links to the report of each host.
          path: |
            reports/signoff
            lab
