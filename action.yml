name: builder
description: Build a wheelhouse for ARM boards that installs offline

inputs:
  projects:
    description: Releases, folders or git+URLs to build, one on each line
    default: ""
  requirements:
    description: Requirements or lock files, one on each line
    default: ""
  target:
    description: Targets, such as trixie and trixie-arm64, one on each line; trixie if it is empty
    default: ""
  python:
    description: The Python version, such as "3.12"; the release's own if it is empty
    default: ""
  image:
    description: The image to build for, in place of a target
    default: ""
  self-contained:
    description: Whether the wheels carry their libraries
    default: "false"
  test-command:
    description: A command to run with the wheelhouse installed
    default: ""
  wheelhouse:
    description: The folder to fill
    default: wheels
  arguments:
    description: More arguments for `builder build`, one on each line
    default: ""

outputs:
  results:
    description: The path of a file with the JSON results
    value: ${{ steps.build.outputs.results }}

runs:
  using: composite
  steps:
    - id: key
      shell: bash
      env:
        INPUT_REQUIREMENTS: ${{ inputs.requirements }}
        SYSTEM: ${{ inputs.target }} ${{ inputs.python }} ${{ inputs.image }}
        CHOICES: ${{ toJSON(inputs) }}
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh" key'
    - id: restore
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/builder
        key: ${{ steps.key.outputs.key }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: |
          ${{ steps.key.outputs.key }}
          ${{ steps.key.outputs.prefix }}
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/setup.sh"'
    - id: build
      shell: bash
      env:
        BUILDER_DATA_DIR: ${{ runner.temp }}/builder/data
        BUILDER_CACHE_DIR: ${{ runner.temp }}/builder/cache
        INPUT_PROJECTS: ${{ inputs.projects }}
        INPUT_REQUIREMENTS: ${{ inputs.requirements }}
        INPUT_TARGET: ${{ inputs.target }}
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_IMAGE: ${{ inputs.image }}
        INPUT_SELF_CONTAINED: ${{ inputs.self-contained }}
        INPUT_TEST_COMMAND: ${{ inputs.test-command }}
        INPUT_WHEELHOUSE: ${{ inputs.wheelhouse }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh" build'
    # A cache entry never changes, so each run that has news saves its own, even if it failed.
    - if: always() && !(steps.build.outputs.built == 'false' && startsWith(steps.restore.outputs.cache-matched-key, steps.key.outputs.key))
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/builder
        key: ${{ steps.key.outputs.key }}-${{ github.run_id }}-${{ github.run_attempt }}
