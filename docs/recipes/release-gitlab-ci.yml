# For .gitlab-ci.yml. Each model has shell runners with its name as a tag.
measure:
  parallel:
    matrix:
      - MODEL: [mi210, mi300x, mi355x]
  tags: [$MODEL]
  timeout: 2h
  allow_failure: true # signoff decides
  script:
    - tb-suite run scenarios/ --rocm /opt/rocm --against rocm=/opt/rocm-reference --out "lab/$(hostname)"
  artifacts:
    when: always
    paths: [lab/]

signoff:
  needs: [measure]
  when: always
  script:
    - tb-suite signoff lab/ --models mi210,mi300x,mi355x --scenarios scenarios/
  artifacts:
    when: always
    expose_as: signoff
    # The page links to the report of each host.
    paths: [reports/signoff/, lab/]
    reports:
      junit: reports/signoff/junit.xml
