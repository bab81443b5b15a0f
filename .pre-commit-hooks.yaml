- id: codexd
  name: codexd
  description: Stop a push that brings in an open finding. It runs the codexd that you installed.
  entry: codexd pre-push
  language: system
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: "3.2.0"
