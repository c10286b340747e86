name: tfdata-migrate report
description: Report which TensorFlow queue pipelines are left and which are verified, and fail on new ones.
inputs:
  working-directory:
    description: The project's folder.
    default: .
  output-directory:
    description: Where the reports go, from the project's folder.
    default: tfdata-migrate-report
  python:
    description: The interpreter with your TensorFlow, for targets that name none.
    default: python
  baseline:
    description: The baseline file, in place of the setting.
    default: ""
  before:
    description: A revision or folder with the old code, for targets that name none.
    default: ""
  verify:
    description: Whether to run the targets, true or false.
    default: "true"
  tool-python-version:
    description: The Python that runs the tool, 3.11 or later. It reads code up to its own version.
    default: "3.11"
runs:
  using: composite
  steps:
    # The tool gets a Python of its own. The job's stays first on PATH.
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.tool-python-version }}
        update-environment: false
    - name: Install tfdata-migrate
      shell: bash
      env:
        TOOL_PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # In a container, this Python may not find its own library.
        if ! "$TOOL_PYTHON" -c "" 2> /dev/null; then
          export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${TOOL_PYTHON%/bin/*}/lib"
          declare -p LD_LIBRARY_PATH > "$RUNNER_TEMP/tfdata-migrate.env"
        fi
        "$TOOL_PYTHON" -m venv "$RUNNER_TEMP/tfdata-migrate"
        "$RUNNER_TEMP/tfdata-migrate/bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
    # Inputs arrive as variables, so the shell never reads them as code.
    - name: Report
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        FOLDER: ${{ inputs.output-directory }}
        TARGET_PYTHON: ${{ inputs.python }}
        BASELINE: ${{ inputs.baseline }}
        BEFORE: ${{ inputs.before }}
        VERIFY: ${{ inputs.verify }}
      run: |
        options=(--format github "--output=markdown=$GITHUB_STEP_SUMMARY" "--python=$TARGET_PYTHON")
        for each in text=report.txt html=report.html json=report.json sarif=report.sarif junit=junit.xml comment=comment.md; do
          options+=("--output=${each%=*}=${FOLDER:-.}/${each#*=}")
        done
        if [[ $BASELINE ]]; then options+=("--baseline=$BASELINE"); fi
        if [[ $BEFORE ]]; then options+=("--before=$BEFORE"); fi
        case $VERIFY in
          true) ;;
          false) options+=(--no-verify) ;;
          *) echo "::error::The input verify must be true or false."; exit 2 ;;
        esac
        if [[ -e $RUNNER_TEMP/tfdata-migrate.env ]]; then source "$RUNNER_TEMP/tfdata-migrate.env"; fi
        "$RUNNER_TEMP/tfdata-migrate/bin/tfdata-migrate" report "${options[@]}"
