#!/usr/bin/env bash
# Line coverage of the C that runs without a GPU, by the tests that need no PyTorch. It needs gcovr.
# A process that is killed, or ends by _exit, records nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

build=${BUILD:-build}/coverage
flags="-DCMAKE_C_FLAGS_RELWITHDEBINFO='-O1 --coverage'"
[[ ! -d $build ]] || find "$build" -name '*.gcda' -delete
# Tests that inspect the library, link it by hand or limit files trip over the counters, and fail.
make --ignore-errors test-core BUILD="$build" CMAKE_FLAGS="-DSYMCOLL_CUDA=OFF $flags" \
    CTEST_FLAGS="--parallel $((2 * $(nproc))) --exclude-regex '^(models|scale)[.]'"
gcovr --root . --object-directory "$build" --filter src/ --filter cli/ --gcov-ignore-parse-errors \
    --sort-uncovered --fail-under-line 90 "$build"
