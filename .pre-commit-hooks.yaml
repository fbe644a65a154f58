# pre-commit's file list leaves out deletions, so each hook reads git itself.
# The first takes the list only to detect `--all-files`, `--files` and `--from-ref`, which pre-commit does not pass on.
# With --framework, a hook stands back where those of `vaultline setup` check the same commit or push.
- id: vaultline
  name: vaultline (staged changes)
  entry: vaultline hook pre-commit --framework --
  language: python
  stages: [pre-commit, pre-merge-commit]
  always_run: true
  types: []
  require_serial: true
  minimum_pre_commit_version: 3.2.0
- id: vaultline-commit-msg
  name: vaultline (commit message)
  entry: vaultline hook commit-msg --framework
  language: python
  stages: [commit-msg]
  always_run: true
  minimum_pre_commit_version: 3.2.0
- id: vaultline-pre-push
  name: vaultline (push)
  entry: vaultline hook pre-push --framework
  language: python
  stages: [pre-push]
  always_run: true
  pass_filenames: false
  minimum_pre_commit_version: 3.2.0
