# For .gitlab-ci.yml, with a pipeline schedule. Set the runner up as for gitlab-ci.yml, and add to its `volumes`:
#   "/var/lib/tb-suite:/history"
nightly-bandwidth:
  # A tag of this one host, since the history is on its disk.
  tags: [node17]
  image: rocm/dev-ubuntu-24.04:7.1
  timeout: 1h
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    # The report is written after a red run too, and either of them fails the job.
    - status=0
    - tb-suite run scenarios/ --history /history/history.db --label "$CI_COMMIT_SHORT_SHA" || status=$?
    - tb-suite history report --db /history/history.db || status=$?
    - exit "$status"
  artifacts:
    when: always
    paths: [reports/]
    reports:
      junit: reports/*/junit.xml
