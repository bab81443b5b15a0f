name: codexd
description: Have Codex review a pull request, and fail while a finding is open. See docs/team.md.

inputs:
  api-key:
    description: An OpenAI API key. It is kept in memory only.
    required: true

runs:
  using: composite
  steps:
    - name: Prepare
      id: prepare
      shell: bash
      env:
        HAS_KEY: ${{ inputs.api-key != '' }}
      run: |
        if [ "$HAS_KEY" != true ]; then
          echo "::error title=codexd::Nothing was reviewed, because there is no API key." \
            "GitHub gives no secrets to a pull request from a fork or from Dependabot." \
            "A maintainer can read the change and push it to a branch of this repository." \
            "Otherwise, check the secret that the workflow gives as api-key."
          exit 3
        fi
        if [ "$(git rev-parse --is-shallow-repository)" != false ]; then
          echo "::error title=codexd::codexd needs the history. Run actions/checkout first, with fetch-depth: 0."
          exit 3
        fi
        if ! codexd=$(command -v codexd); then
          # -I keeps Python from importing the pull request's own files.
          python3 -I -m venv "$RUNNER_TEMP/codexd-venv"
          "$RUNNER_TEMP/codexd-venv/bin/python" -I -m pip install --quiet --disable-pip-version-check \
            "${GITHUB_ACTION_PATH}[codex]"
          codexd=$RUNNER_TEMP/codexd-venv/bin/codexd
        fi
        version=$("$codexd" --version)
        printf 'codexd=%s\nversion=%s\n' "$codexd" "${version#codexd }" >> "$GITHUB_OUTPUT"

    # A cache cannot be changed, so each run saves a new one and restores the latest.
    - name: Restore the ledger
      id: restore
      uses: actions/cache/restore@v5
      with:
        path: |
          ${{ runner.temp }}/codexd/state.db
          ${{ runner.temp }}/codexd/texts
        key: codexd-${{ steps.prepare.outputs.version }}-${{ github.event.number || github.run_id }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: codexd-${{ steps.prepare.outputs.version }}-${{ github.event.number || github.run_id }}-

    # Only commits are checked, so a file that an earlier step wrote is neither sent nor saved.
    - name: Check
      shell: bash
      env:
        CODEXD: ${{ steps.prepare.outputs.codexd }}
        CODEXD_HOME: ${{ runner.temp }}/codexd
        CODEX_API_KEY: ${{ inputs.api-key }}
        COMMIT: ${{ github.event.pull_request.head.sha || github.sha }}
      run: |
        # The ledger may hold a pause from the last run.
        "$CODEXD" resume --all > /dev/null
        "$CODEXD" check --format github --commit "$COMMIT" ${GITHUB_BASE_REF:+--base "origin/$GITHUB_BASE_REF"}

    - name: Close the ledger
      if: always() && steps.prepare.outcome == 'success'
      shell: bash
      env:
        CODEXD: ${{ steps.prepare.outputs.codexd }}
        CODEXD_HOME: ${{ runner.temp }}/codexd
      run: '"$CODEXD" stop'

    - name: Save the ledger
      if: always() && steps.restore.outcome == 'success'
      uses: actions/cache/save@v5
      with:
        path: |
          ${{ runner.temp }}/codexd/state.db
          ${{ runner.temp }}/codexd/texts
        key: ${{ steps.restore.outputs.cache-primary-key }}
