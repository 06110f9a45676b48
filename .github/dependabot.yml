version: 2
updates:
  - package-ecosystem: github-actions
    directories: [/, /.github/actions/conformance]
    schedule:
      interval: monthly
