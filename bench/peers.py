"""Finding or installing the MPI libraries, and building the sweep for each."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from programs import BenchError, Build, Command, Job, note, output_of

SOURCE = Path(__file__).resolve().parent.parent
WANTED_MAJOR = 5


@dataclass(frozen=True)
class Flavor:
    name: str
    package: str  # on conda-forge, and the suffix of Debian's commands
    version_pattern: str  # in the output of `mpiexec --version`
    launch_options: tuple[str, ...]
    environment: Mapping[str, str]
    # Shared-memory paths to measure, by their settings. Each size takes the fastest.
    paths: Mapping[str, Mapping[str, str]]
    when_crowded: Mapping[str, str]


OPEN_MPI = Flavor(
    name="Open MPI",
    package="openmpi",
    version_pattern=r"\((?:Open MPI|OpenRTE)\) (\d[\w.]*)",
    launch_options=("--bind-to", "none", "--oversubscribe"),
    environment={"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"},
    # With no network transport to fall back on, a run that works has used shared memory.
    paths={
        "sm": {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader"},
        # Copying in and out beats the kernel's single copy at middle sizes.
        "two copies": {
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,vader",
            "OMPI_MCA_smsc": "^cma,xpmem,knem",
        },
        "ucx": {
            "OMPI_MCA_pml": "ucx",
            "OMPI_MCA_btl": "self",
            "OMPI_MCA_pml_ucx_tls": "any",
            "OMPI_MCA_pml_ucx_devices": "any",
            "UCX_TLS": "self,sm",
        },
    },
    when_crowded={"OMPI_MCA_mpi_yield_when_idle": "1"},
)

MPICH = Flavor(
    name="MPICH",
    package="mpich",
    version_pattern=r"HYDRA build details:\s+Version:\s+(\d[\w.]*)",
    launch_options=("-launcher", "fork", "-hosts", "localhost", "-bind-to", "none"),
    environment={"UCX_TLS": "self,sm"},
    paths={"shm": {"MPIR_CVAR_CH4_CMA_ENABLE": "1"}, "ucx": {"MPIR_CVAR_NOLOCAL": "1"}},
    # Its progress loop then yields after each poll that found nothing.
    when_crowded={
        "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
        "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "0",
    },
)

FLAVORS = (OPEN_MPI, MPICH)


@dataclass(frozen=True)
class Mpi:
    flavor: Flavor
    version: str
    launcher: Path
    compiler: Path

    @property
    def is_current(self) -> bool:
        return int(self.version.split(".")[0]) >= WANTED_MAJOR


@dataclass(frozen=True)
class Peer:
    """An MPI with the sweep built for it."""

    mpi: Mpi
    program: Path

    def job(self, ranks: int, path: str, crowded: bool) -> Job:
        flavor = self.mpi.flavor
        launcher: Command = [self.mpi.launcher, *flavor.launch_options]
        # MPICH's usual launcher gives each rank a session, and where Linux schedules sessions as
        # groups, a rank could then not yield to another.
        forker = self.mpi.launcher.with_name("mpiexec.gforker")
        if crowded and flavor is MPICH and forker.exists():
            launcher = [forker]
        return Job(
            ranks,
            [*launcher, "-n", str(ranks), self.program],
            {
                **flavor.environment,
                **flavor.paths[path],
                **(flavor.when_crowded if crowded else {}),
            },
        )


def _find_in(directories: list[Path], flavor: Flavor) -> Iterator[Mpi]:
    for directory in directories:
        for suffix in (f".{flavor.package}", ""):
            launcher, compiler = directory / f"mpiexec{suffix}", directory / f"mpicc{suffix}"
            if not (launcher.exists() and compiler.exists()):
                continue
            if match := re.search(flavor.version_pattern, output_of([launcher, "--version"])):
                yield Mpi(flavor, match[1], launcher, compiler)


def _install(flavor: Flavor, prefix: Path) -> None:
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not installer:
        note(f"found no {flavor.name} {WANTED_MAJOR}, and no micromamba, mamba or conda to get it")
        return
    note(f"installing {flavor.name} from conda-forge in {prefix}")
    # Builds named external_* are empty stand-ins for a system's own MPI.
    package = f"{flavor.package}={WANTED_MAJOR}.*=h*"
    channel = ("--override-channels", "--channel", "conda-forge")
    try:
        output_of([installer, "create", "--yes", "--prefix", prefix, *channel, package])
    except BenchError as error:
        note(str(error))


def choose_mpi(flavor: Flavor, build: Build) -> Mpi | None:
    if (prefixes := os.environ.get("SYMCOLL_BENCH_MPI")) is not None:
        named = [Path(prefix).resolve() / "bin" for prefix in prefixes.split(":") if prefix]
        return next(_find_in(named, flavor), None)
    prefix = build.path / "peers" / flavor.package
    directories = [prefix / "bin", *map(Path, os.get_exec_path())]
    if current := next((mpi for mpi in _find_in(directories, flavor) if mpi.is_current), None):
        return current
    _install(flavor, prefix)
    return next(_find_in(directories, flavor), None)


def find_mpis(build: Build) -> list[Mpi]:
    return [mpi for flavor in FLAVORS if (mpi := choose_mpi(flavor, build))]


def compile_for(mpi: Mpi, arguments: Command, program: Path) -> None:
    runtime_path = f"-Wl,-rpath,{mpi.compiler.parent.parent / 'lib'}"
    # conda-forge's wrappers would call a compiler that is not installed with them.
    compiler = dict.fromkeys(("OMPI_CC", "MPICH_CC"), os.environ.get("CC", "cc"))
    output_of([mpi.compiler, "-O2", *arguments, runtime_path, "-o", program], compiler)


def compile_sweep(mpi: Mpi, build: Build) -> Path:
    program = build.path / "bench" / f"sweep_{mpi.flavor.package}"
    libraries = (build.path / "bench/link_inputs.txt").read_text().splitlines()
    includes = [f"-I{SOURCE / directory}" for directory in ("cli", "include")]
    inputs = [str(SOURCE / "bench/mpi.c"), *libraries, "-lm", "-ldl", "-pthread"]
    compile_for(mpi, [*includes, *inputs], program)
    return program


def find_peers(build: Build) -> list[Peer]:
    peers = []
    for flavor in FLAVORS:
        try:
            if mpi := choose_mpi(flavor, build):
                peers.append(Peer(mpi, compile_sweep(mpi, build)))
        except BenchError as error:
            note(f"leaving out {flavor.name}: {error}")
    return peers
