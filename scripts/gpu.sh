#!/usr/bin/env bash
# Builds and runs everything that needs a GPU. With stage names as arguments, it runs only those.
# A failed stage stops no other.
set -euo pipefail
cd "$(dirname "$0")/.."

build=${BUILD:-build}
bin=$build/bin
jobs=${JOBS:-$(nproc)}
stages=(tests sanitizer bench torch)

# All their processes take turns on the GPU.
stage_tests() {
    ctest --test-dir "$build" --label-regex '^gpu$' --verbose --timeout 180 --parallel 4
}

# These cases reach every kernel, and each kind of gate.
stage_sanitizer() {
    local tool check
    for tool in memcheck racecheck synccheck; do
        check=(timeout 120 compute-sanitizer --tool "$tool" --error-exitcode 1
            --target-processes all)
        "${check[@]}" "$bin/test_gpu_results" arithmetic.threads each_algorithm.threads \
            each_rank_as_worker || return
        "${check[@]}" "$bin/test_gpu_tensors" results.threads || return
    done
    timeout 120 compute-sanitizer --tool memcheck --error-exitcode 1 --target-processes all \
        "$bin/test_gpu_signals" results departures
}

stage_bench() {
    local ranks status=0
    for ranks in ${RANKS:-2 4}; do
        timeout 300 "$bin/symcoll" run -n "$ranks" "$bin/bench_cuda" || status=1
        timeout 300 "$bin/bench_cuda" --threads "$ranks" || status=1
        echo "With SYMCOLL_CUDA_ALGORITHM=rotating:"
        SYMCOLL_CUDA_ALGORITHM=rotating timeout 120 "$bin/symcoll" run -n "$ranks" \
            "$bin/bench_cuda" --brief || status=1
    done
    timeout 120 "$bin/symcoll" run -n 2 "$bin/bench_cuda" --windows || status=1
    timeout 120 "$bin/bench_cuda" --threads 2 --windows || status=1
    return $status
}

stage_torch() (
    local tree parallel=() status=0
    tree=$(realpath "$build")
    export PYTHONPATH=$tree/python${PYTHONPATH:+:$PYTHONPATH}
    export SYMCOLL_ADAPTER_DIR=${SYMCOLL_ADAPTER_DIR:-$tree/adapter}
    # pytest-benchmark, if it is installed, warns about xdist, and warnings are errors here.
    python3 -c "import xdist" 2>/dev/null && parallel=(--numprocesses 8 -p no:benchmark)
    timeout 600 python3 -m symcoll build || return
    timeout 900 python3 -m pytest -m gpu "${parallel[@]}" --build-dir="$tree" tests/torch || status=1
    timeout 300 python3 bench/torch/on_gpu.py || status=1
    return $status
)

(($# > 0)) || set -- "${stages[@]}"
for stage in "$@"; do
    if [[ " ${stages[*]} " != *" $stage "* ]]; then
        echo "no stage is named '$stage'; choose from ${stages[*]}" >&2
        exit 2
    fi
done

timeout 120 cmake -S . -B "$build" --log-level=WARNING
# Ninja prints a compiler's errors among its progress.
log=$(timeout 900 cmake --build "$build" --parallel "$jobs" \
    --target symcoll symcoll_cli gpu_tests bench_cuda) || { echo "$log" >&2 && exit 1; }

# CTest would count a machine without a GPU as a success.
found=$(timeout 60 "$bin/symcoll" info | sed -n '/^CUDA/,/^$/p')
echo "$found"
[[ $found == *"  device 0 "* ]] || exit 77

# The tests of NVSHMEM and NCCL need their libraries, which NVIDIA's Python packages have.
if package=$(python3 -c "import nvidia.nvshmem as n; print(n.__path__[0])" 2>/dev/null); then
    export SYMCOLL_NVSHMEM_LIBRARY=${SYMCOLL_NVSHMEM_LIBRARY:-$package/lib/libnvshmem_host.so.3}
fi
if package=$(python3 -c "import nvidia.nccl as n; print(n.__path__[0])" 2>/dev/null); then
    export SYMCOLL_NCCL_LIBRARY=${SYMCOLL_NCCL_LIBRARY:-$package/lib/libnccl.so.2}
fi

failed=()
for stage in "$@"; do
    echo "==== $stage, at $SECONDS s"
    "stage_$stage" || failed+=("$stage")
done
echo "==== done at $SECONDS s; failed: ${failed[*]:-none}"
((${#failed[@]} == 0))
