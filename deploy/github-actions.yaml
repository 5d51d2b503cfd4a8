# For a CMake project whose runner has ROCm and kiln installed.
name: build
on:
  push: { branches: [main] }
  pull_request:

permissions:
  contents: read

jobs:
  # Needs no server: GitHub keeps one file between runs.
  with-a-cache-file:
    runs-on: [self-hosted, linux]
    steps:
      - name: Give this job a daemon and a cache of its own
        run: echo "KILN_DIR=$RUNNER_TEMP/kiln" >> "$GITHUB_ENV"
      - uses: actions/checkout@v5
      - uses: actions/cache@v4
        with:
          path: kiln.cache
          key: kiln-${{ github.job }}-${{ github.run_id }}
          restore-keys: kiln-${{ github.job }}-
      - if: hashFiles('kiln.cache') != ''
        run: kiln cache import kiln.cache
        continue-on-error: true
      - run: cmake -B build -G Ninja && kiln wrap cmake --build build
      - run: kiln stats && kiln cache export kiln.cache
      - if: always()
        run: kiln stop

  # Every runner shares one bucket. The environment `cache-writer`, limited to main, holds keys that
  # may write; those of `cache-reader` may only read.
  with-s3:
    runs-on: [self-hosted, linux]
    environment: ${{ github.event_name == 'push' && 'cache-writer' || 'cache-reader' }}
    env:
      KILN_REMOTE: s3://my-bucket/kiln?region=eu-west-1
      KILN_REMOTE_READ_ONLY: ${{ github.event_name != 'push' }}
      AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
      AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
    steps:
      - name: Give this job a daemon and a cache of its own
        run: echo "KILN_DIR=$RUNNER_TEMP/kiln" >> "$GITHUB_ENV"
      - uses: actions/checkout@v5
      - run: cmake -B build -G Ninja && kiln wrap cmake --build build
      - run: kiln stats
      - name: Wait for kiln's uploads
        if: always()
        run: kiln stop
