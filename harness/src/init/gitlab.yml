racehorse:
  image: rust:latest
  script:
    - INSTALL_COMMAND
    - RUN_COMMAND
  artifacts:
    when: always
    paths: [racehorse.html]
    reports:
      junit: racehorse.xml
