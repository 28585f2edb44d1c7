#!/usr/bin/env bash
# scripts/lint.sh check BUILD_DIR: runs every linter, and fails if any of them objects.
# scripts/lint.sh format: rewrites the sources in the project's format.
set -euo pipefail

mode=${1:?check or format}
[[ $mode == format ]] || build=$(realpath "${2:?the build directory}")
cd "$(dirname "$0")/.."

# Those that git knows, and new ones that it does not ignore.
sources() {
    git ls-files --cached --others --exclude-standard -- "$@" | xargs -r realpath -qe --relative-to=.
}
mapfile -t c_family < <(sources '*.c' '*.h' '*.hpp' '*.cc' '*.cpp' '*.cu' '*.cuh')
mapfile -t python < <(sources '*.py')
mapfile -t typed_python < <(sources '*.py' ':!tests' && echo tests/network/hosts.py)

if [[ $mode == format ]]; then
    clang-format -i "${c_family[@]}"
    ruff check --no-cache --quiet --select I --fix "${python[@]}"
    ruff format --no-cache "${python[@]}"
    exit
fi

# clang-tidy counts the warnings that it hid in system headers, even when told to be quiet.
tidy() {
    xargs -r -I{} -P "$(nproc)" clang-tidy --quiet {} "$@" 2>&1 | sed '/^[0-9]* warnings\? gen/d'
}

tidy_c() {
    mkdir -p "$build/tidy" # Clang refuses this option of GCC's.
    sed 's/ -mstringop-strategy=[a-z]*//' "$build/compile_commands.json" \
        >"$build/tidy/compile_commands.json"
    # Without nvcc, CMake leaves out the files that need CUDA's headers.
    local file
    sources '*.c' ':!bench/*mpi.c' ':!*/absent.c' | while read -r file; do
        if command -v nvcc >/dev/null || grep -qF "/$file\"" "$build/compile_commands.json"; then
            echo "$file"
        fi
    done | tidy -p "$build/tidy"
}

# CMake builds these only where a library's headers are missing.
tidy_stand_ins() {
    sources '*/absent.c' | tidy -- -std=gnu11 -D_GNU_SOURCE -Isrc -Iinclude
}

# A user may lack a tool, but CI may not.
cannot_check() {
    echo "without $1, $2 cannot be checked"
    [[ -z ${CI:-} ]]
}

# CMake does not build these files, so their flags come from an MPI's wrapper.
tidy_mpi() {
    local wrapper includes
    if ! wrapper=$(command -v mpicc.mpich || command -v mpicc); then
        cannot_check mpicc "the MPI programs"
        return
    fi
    mapfile -t includes < <("$wrapper" -show | tr ' ' '\n' | sed -n 's/^-I/-isystem/p')
    sources 'bench/*mpi.c' | tidy -- -std=gnu11 -D_GNU_SOURCE -Icli -Iinclude "${includes[@]}"
}

# Clang does not take nvcc's flags. Older releases also ask for texture headers that CUDA 12
# dropped: an empty file and an include guard stand in for those.
tidy_cuda() {
    local nvcc toolkit shims=$build/lint
    [[ -n $(sources '*.cu') ]] || return 0
    if ! nvcc=$(command -v nvcc); then
        cannot_check nvcc "CUDA code"
        return
    fi
    toolkit=$(dirname "$(realpath "$nvcc")")/..
    mkdir -p "$shims" && touch "$shims/texture_fetch_functions.h"
    sources '*.cu' | tidy -- -x cuda -std=c++17 --cuda-host-only --cuda-path="$toolkit" -nocudalib \
        -Wno-unknown-cuda-version -D__CLANG_CUDA_TEXTURE_INTRINSICS_H__ -isystem "$shims" \
        -isystem "$toolkit/include/cccl" -include scripts/nvcc_builtins.cuh -Iinclude -Isrc -Itests
}

# CMake does not build this file either, so its flags come from the package.
tidy_adapter() {
    local options
    options=$(python -c 'from symcoll._compiler import options; print(*options(), sep="\n")') ||
        return
    mapfile -t options <<<"$options"
    echo python/symcoll/adapter/adapter.cpp | tidy -- "${options[@]}" -Wall -Wextra -Wshadow
}

# From the lowest up, as docs/architecture.md describes them. The modules implement interfaces that
# lie lower, and nothing includes their headers.
layers="base bootstrap kernels memory trace core network engines/host engines/network engines/dry
    engines/cuda modules/hwloc modules/pmix modules/ucx modules/cuda
    tuning window messages ops tensor api"

check_layers() {
    sources 'src/*.[ch]' 'src/*.cu' 'src/*.cuh' | xargs awk -v layers="${layers//$'\n'/}" '
        function folder(path) { sub("/[^/]*$", "", path); return path }
        function refuse(why) { print FILENAME ":" FNR ": " why; failed = 1 }
        BEGIN { for (i = split(layers, names); i > 0; i--) height[names[i]] = i }
        FNR == 1 && !((own = folder(substr(FILENAME, 5))) in height) { refuse("is in no layer") }
        /^#include ".*\// {
            split($0, quoted, "\"")
            other = folder(quoted[2])
            if (!(other in height) || height[other] > height[own] ||
                (other ~ /^modules/ && other != own))
                refuse(own " may not include " quoted[2])
        }
        END { exit failed }'
}

# The compiler allows two types of one name as long as no file sees both.
check_type_names() {
    sources 'src/*.[ch]' 'src/*.cu' 'src/*.cuh' |
        xargs grep -hoP '^(typedef )?(struct|enum|union) \Ksc_\w+(?= \{)' | sort | uniq -d |
        awk '{ print $0 " names more than one type" } END { exit NR > 0 }'
}

status=0
step() {
    echo "lint: $1"
    "${@:2}" || status=1
}
step layers check_layers
step "type names" check_type_names
step clang-format clang-format --dry-run --Werror "${c_family[@]}"
step clang-tidy tidy_c
step "clang-tidy, stand-ins" tidy_stand_ins
step "clang-tidy, MPI" tidy_mpi
step "clang-tidy, CUDA" tidy_cuda
step "clang-tidy, adapter" tidy_adapter
step "ruff format" ruff format --no-cache --quiet --diff "${python[@]}"
step "ruff check" ruff check --no-cache --quiet "${python[@]}"
step mypy mypy --cache-dir "$build/mypy" --no-error-summary "${typed_python[@]}"
exit $status
