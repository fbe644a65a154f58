name: Vaultline guard
description: Keeps private memory and credentials out of git. Check out with `fetch-depth 0` first.
inputs:
  range:
    description: The commits to check, as A..B. By default a pull request's own, and otherwise all history.
    default: ""
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0
      with:
        python-version: "3.15"
        update-environment: false
    # On Linux this Python finds libpython only under /opt/hostedtoolcache or through LD_LIBRARY_PATH, and containers
    # and self-hosted runners keep it elsewhere. Each step sets the variable, so the job's environment is unchanged.
    - name: Install Vaultline from this action's own commit
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        export LD_LIBRARY_PATH="$(dirname "$PYTHON")/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -I -m pip install --quiet --upgrade --target "$RUNNER_TEMP/vaultline" "$GITHUB_ACTION_PATH/../../.."
    - name: Run the guards
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        RANGE: ${{ inputs.range }}
        BASE: ${{ github.event.pull_request.base.sha }}
        HEAD: ${{ github.event.pull_request.head.sha }}
      run: |
        export LD_LIBRARY_PATH="$(dirname "$PYTHON")/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        export PYTHONPATH="$RUNNER_TEMP/vaultline"
        if [ "$RUNNER_OS" = Linux ] && [ ! -O . ]; then
          # In a container, the workspace belongs to the runner's user, and git would refuse it.
          config="$RUNNER_TEMP/vaultline.gitconfig"
          git -C / config --file "$config" include.path "${GIT_CONFIG_GLOBAL:-~/.gitconfig}"
          git -C / config --file "$config" safe.directory "$(pwd -P)"
          export GIT_CONFIG_GLOBAL="$config"
        fi
        range="${RANGE:-${BASE:+$BASE..$HEAD}}"
        if [ -n "$range" ]; then set -- check --range "$range"; else set -- prepublish; fi
        "$PYTHON" -P -s -m vaultline.cli "$@" --format github
