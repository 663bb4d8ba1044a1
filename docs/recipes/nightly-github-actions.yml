# For .github/workflows/, on a self-hosted runner with AMD GPUs. The history lives on that host, in /var/lib/tb-suite.
name: nightly bandwidth
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  nightly:
    # A label of this one host, since the history is on its disk.
    runs-on: [self-hosted, node17]
    timeout-minutes: 60
    container:
      image: rocm/dev-ubuntu-24.04:7.1
      options: >-
        --device /dev/kfd --device /dev/dri --group-add video --cap-add SYS_NICE
        --ulimit memlock=-1 --uts host
      volumes:
        - /usr/bin/tb-suite:/usr/local/bin/tb-suite:ro
        - /tmp/tb-suite.lock:/tmp/tb-suite.lock
        - /var/lib/tb-suite:/history
    steps:
      - uses: actions/checkout@v4
      - run: tb-suite run scenarios/ --history /history/history.db --label "$GITHUB_SHA"
      - if: ${{ !cancelled() }}
        run: tb-suite history report --db /history/history.db
      - if: always()
        run: cat reports/*/summary.md >>"$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: bandwidth
          path: reports
          if-no-files-found: error
