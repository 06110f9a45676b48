name: ipamcheck
description: Runs the ipamcheck conformance suite against a pod CIDR allocator, and keeps the report.

inputs:
  target:
    description: A target file, or the name of a built-in target.
    required: true
  known-failures:
    description: A file that lists failures which do not fail the job.
    required: false
  target-version:
    description: The version or commit of the allocator, for the reports.
    required: false
  baseline:
    description: The report folder of an earlier run. The summary then says what broke and what was mended since.
    required: false
  args:
    description: More arguments for `ipamcheck run`. Quotes group words; nothing is expanded.
    required: false
  artifact:
    description: The name of the uploaded report. Each job of a matrix needs its own.
    default: ipamcheck-report
  binary:
    description: An ipamcheck command to use, in place of the version that this action belongs to.
    required: false

outputs:
  report:
    description: The folder with report.json, junit.xml, report.html and the logs.
    value: ${{ steps.run.outputs.report }}

runs:
  using: composite
  steps:
    - id: install
      if: inputs.binary == ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/install.sh"'
    - id: run
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run.sh"'
      env:
        INPUT_BINARY: ${{ inputs.binary || steps.install.outputs.binary }}
        INPUT_TARGET: ${{ inputs.target }}
        INPUT_KNOWN_FAILURES: ${{ inputs.known-failures }}
        INPUT_TARGET_VERSION: ${{ inputs.target-version }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_ARGS: ${{ inputs.args }}
    - if: always() && steps.run.outputs.report != ''
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.run.outputs.report }}
        overwrite: true
