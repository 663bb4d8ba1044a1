# For .github/workflows/, on a self-hosted runner with AMD GPUs.
name: bandwidth
on: [push, workflow_dispatch]
permissions:
  contents: read
jobs:
  bandwidth:
    runs-on: [self-hosted, mi300x]
    timeout-minutes: 30
    container:
      image: rocm/dev-ubuntu-24.04:7.1
      options: >-
        --device /dev/kfd --device /dev/dri --group-add video --cap-add SYS_NICE
        --ulimit memlock=-1 --uts host
      volumes:
        - /usr/bin/tb-suite:/usr/local/bin/tb-suite:ro
        - /opt/rocm-reference:/opt/rocm-reference:ro
        - /tmp/tb-suite.lock:/tmp/tb-suite.lock
    steps:
      - uses: actions/checkout@v4
      - run: tb-suite run scenarios/ --tag quick --rocm /opt/rocm --against rocm=/opt/rocm-reference --label "$GITHUB_SHA"
      - if: always()
        run: cat reports/latest/summary.md >>"$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: bandwidth
          path: reports/latest
          if-no-files-found: error
