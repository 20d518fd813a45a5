name: Submission

# With this trigger the workflow, the checker and the task files are the base branch's, so a pull
# request cannot loosen its own check. Its files are read as data. Never install or run them here.
on: pull_request_target

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
        with:
          path: base
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: base/.python-version
      - run: .ci/install-leaderboard
        working-directory: base
      - uses: actions/checkout@v7
        with:
          path: submitted
          ref: ${{ github.event.pull_request.head.sha }}
          # Without this the action rejects a fork's commit. No later step executes its files.
          allow-unsafe-pr-checkout: true
          fetch-depth: 0
          persist-credentials: false
      - name: Check the results as they would be after the merge
        shell: bash
        env:
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
          OUTSIDER: ${{ !contains(fromJSON('["OWNER", "MEMBER", "COLLABORATOR"]'), github.event.pull_request.author_association) }}
        run: |
          git -C submitted -c user.name=check -c user.email=check@localhost merge --no-edit "$GITHUB_SHA"
          options=(--checkout submitted --base "$GITHUB_SHA" --head "$HEAD_SHA")
          if [ "$OUTSIDER" = true ]; then options+=(--outsider); fi
          geoshift leaderboard check "${options[@]}" | tee -a "$GITHUB_STEP_SUMMARY"
