name: Migration to tf.data
on:
  pull_request:
  push:
    branches: [main]
permissions:
  # The upload to code scanning needs this in a private repository.
  actions: read
  contents: read
  security-events: write
jobs:
  report:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      # Your project's own Python and TensorFlow, for the targets.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install -r requirements.txt
      # Put in the repository and the revision that you take the tool from.
      - uses: OWNER/tfdata-migrate@REVISION
        with:
          python: python
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: tfdata-migrate-report
          path: tfdata-migrate-report
      # Leave this out if the repository has no code scanning.
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && hashFiles('tfdata-migrate-report/report.sarif') != '' }}
        with:
          sarif_file: tfdata-migrate-report/report.sarif
          category: tfdata-migrate
