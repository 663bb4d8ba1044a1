# For .gitlab-ci.yml. A job cannot ask for devices, so the runner's config.toml needs:
#   [runners.docker]
#   devices = ["/dev/kfd", "/dev/dri"]
#   group_add = ["video"]
#   cap_add = ["SYS_NICE"]
#   ulimit = { memlock = "-1" }
#   hostname = "NAME OF THE HOST"
#   volumes = ["/usr/bin/tb-suite:/usr/local/bin/tb-suite:ro", "/tmp/tb-suite.lock:/tmp/tb-suite.lock",
#              "/opt/rocm-reference:/opt/rocm-reference:ro"]
bandwidth:
  tags: [mi300x]
  image: rocm/dev-ubuntu-24.04:7.1
  timeout: 30m
  script:
    - tb-suite run scenarios/ --tag quick --rocm /opt/rocm --against rocm=/opt/rocm-reference --label "$CI_COMMIT_SHORT_SHA"
  artifacts:
    when: always
    expose_as: bandwidth
    paths: [reports/latest/]
    reports:
      junit: reports/latest/junit.xml
