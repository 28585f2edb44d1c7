"""Programs written for an earlier release keep working, and the check of that notices breaks."""

import os
import sys

import pytest

from support import SOURCE, need, run

RELEASES = sorted((SOURCE / "abi").glob("*.abi"))
CC = os.environ.get("CC", "cc")

# Macros leave no trace in the library. Limits may rise.
CONSTANTS = (
    *("SYMCOLL_HOST == -1", "SYMCOLL_ANY_SOURCE == -1", "SYMCOLL_NO_COLOR == -1"),
    *("SYMCOLL_LOW_CONTENTION == 1", "SYMCOLL_ZERO_MULTIPLIER == 2", "SYMCOLL_MAX_DIMS == 16"),
    *("SYMCOLL_MAX_RANKS >= 512", "SYMCOLL_MAX_NAME >= 255", "SYMCOLL_MAX_CHANNELS >= 128"),
    *("SYMCOLL_MEASURED == 0", "SYMCOLL_BEYOND_RANKS == 1", "SYMCOLL_BEYOND_HOSTS == 2"),
    *("SYMCOLL_BEYOND_SIZES == 4", "SYMCOLL_MAX_RANKS_ACROSS_HOSTS >= 32768"),
)

SAMPLE = {
    "include/sample.h": """
        typedef struct handle handle;
        typedef enum kind { FIRST = 1, SECOND = 2 } kind;
        typedef struct item { int count; } item;
        typedef struct opts { long struct_size; int rank; kind how; long limit; int last; } opts;
    """,
    "sample.c": """
        #include "include/sample.h"
        struct handle { int secret; };
        int run(handle *self, const item *items, const opts *options) { return self->secret; }
        void stop(int code) {}
    """,
    "sample.map": "V1 { global: *; };",
}
GROW = ("int last;", "int last; long later;")
COMPATIBLE = {
    "function added": [("void stop", "void start(void) {} void stop")],
    "enumerator added": [("SECOND = 2", "SECOND = 2, THIRD = 3")],
    "member appended": [GROW],
    "private struct changed": [("int secret;", "char other; long secret;")],
    "parameter renamed": [("int code", "int reason")],
}
# The edits, and a word that the report must contain.
BREAKING = {
    "function removed": ([("void stop(int code) {}", "")], "stop"),
    "parameter changed": ([("int code", "long code")], "stop"),
    "parameter added": ([("int code", "int code, int more")], "stop"),
    "symbol version changed": ([("V1", "V2")], "V1"),
    "enumerator renumbered": ([("SECOND = 2", "BETWEEN = 2, SECOND = 3")], "SECOND"),
    "member inserted": ([("int rank;", "long early; int rank;")], "early"),
    "member renamed": ([("limit", "bound")], "bound"),
    "member in the padding": ([("int last;", "int last; int padding;")], "padding"),
    "member changed as the struct grows": ([GROW, ("long limit", "double limit")], "limit"),
    "struct without a size grows": ([("int count;", "int count; int more;")], "item"),
}


def abi(library, headers, *options, status=0):
    need("abidw")
    script = SOURCE / "scripts/abi.py"
    return run(sys.executable, script, library, headers, *options, status=status)


def build_sample(folder, edits=(), debug="-g"):
    """Gives the library and its headers."""
    (folder / "include").mkdir()
    for name, text in SAMPLE.items():
        for old, new in edits:
            text = text.replace(old, new)
        (folder / name).write_text(text)
    assert not edits or any((folder / name).read_text() != text for name, text in SAMPLE.items())
    linking = ("-shared", "-fPIC", "-Wl,--version-script=sample.map")
    run(CC, debug, *linking, folder / "sample.c", "-o", "sample.so", cwd=folder)
    return folder / "sample.so", folder / "include"


@pytest.fixture(scope="module")
def sample_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    (folder / "sample.abi").write_text(abi(*build_sample(folder)).stdout)
    return folder / "sample.abi"


def test_library_offers_the_abi_of_every_release(build):
    library = build / "lib/libsymcoll.so"
    if ".debug_info" not in run("readelf", "--sections", library).stdout:
        pytest.skip("needs a build with debug information")
    assert RELEASES
    for release in RELEASES:
        abi(library, SOURCE / "include", "--against", release)


def test_constants_keep_their_values():
    source = "".join(f'_Static_assert({each}, "{each}");\n' for each in CONSTANTS)
    run(CC, "-fsyntax-only", "-include", SOURCE / "include/symcoll.h", "-xc", "-", input=source)


@pytest.mark.parametrize("change", COMPATIBLE)
def test_compatible_change_passes(sample_release, tmp_path, change):
    abi(*build_sample(tmp_path, COMPATIBLE[change]), "--against", sample_release)


@pytest.mark.parametrize("change", BREAKING)
def test_breaking_change_is_named(sample_release, tmp_path, change):
    edits, culprit = BREAKING[change]
    result = abi(*build_sample(tmp_path, edits), "--against", sample_release, status=1)
    assert culprit in result.stdout


def test_library_without_types_is_refused(sample_release, tmp_path):
    result = abi(*build_sample(tmp_path, debug="-g0"), "--against", sample_release, status=1)
    assert "no debug information for run, stop" in result.stderr
