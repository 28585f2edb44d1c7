"""`symcoll run`: what the ranks are given, and what is said when they fail."""

import os
import re
import signal

import pytest

from support import finish, promptly, read_lines, run


def shell_job(symcoll, ranks, script, *flags, **options):
    return run(symcoll, "run", "-n", ranks, *flags, "sh", "-c", script, **options)


def test_ranks_get_their_place_and_a_fresh_secret(symcoll):
    def launch():
        script = "echo $SYMCOLL_RANK $SYMCOLL_SIZE $SYMCOLL_JOB"
        result = shell_job(symcoll, 3, script, env={"SYMCOLL_JOB": "outer", "SYMCOLL_RANK": "7"})
        ranks, sizes, secrets = zip(*map(str.split, result.stdout.splitlines()), strict=True)
        assert sorted(ranks) == ["0", "1", "2"]
        assert set(sizes) == {"3"}
        assert result.stderr == ""
        (secret,) = set(secrets)
        assert re.fullmatch("[0-9a-f]{32}", secret)
        return secret

    assert launch() != launch()


def test_secret_is_on_no_command_line(symcoll):
    script = "echo $SYMCOLL_JOB; cat /proc/$$/cmdline /proc/$PPID/cmdline"
    secret, _, command_lines = shell_job(symcoll, 1, script).stdout.partition("\n")
    assert "cmdline" in command_lines
    assert secret not in command_lines


def test_arguments_arrive_unchanged(symcoll):
    result = run(symcoll, "run", "-n1", "--", "printf", "[%s]", "-n", "--help", "a b", "", "$x")
    assert result.stdout == "[-n][--help][a b][][$x]"


def test_most_ranks_with_few_descriptors(symcoll):
    result = run("sh", "-c", 'ulimit -n 32; exec "$0" run -n 512 printenv SYMCOLL_RANK', symcoll)
    assert sorted(map(int, result.stdout.split())) == list(range(512))


def test_only_rank_0_reads_standard_input(symcoll):
    script = '[ $SYMCOLL_RANK = 0 ] && sleep 0.1; echo "$SYMCOLL_RANK:$(cat)"'
    result = shell_job(symcoll, 3, script, input="hello")
    assert sorted(result.stdout.split()) == ["0:hello", "1:", "2:"]


@pytest.mark.parametrize("probe", ["ls /proc/self/fd", "grep -E ^Sig(Blk|Ign) /proc/self/status"])
def test_ranks_inherit_nothing_of_the_launchers(symcoll, probe):
    assert run(symcoll, "run", "-n1", *probe.split()).stdout == run(*probe.split()).stdout


def test_closed_streams(symcoll):
    run("sh", "-c", 'exec "$0" run -n 2 sh -c "cat; exit 3" <&- >&- 2>&-', symcoll, status=3)


def test_caller_that_ignores_sigchld(symcoll):
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    shell_job(symcoll, 2, "exit 3", status=3, preexec_fn=ignore)


def test_missing_program_gets_one_message(symcoll, tmp_path):
    result = run(symcoll, "run", "-n8", tmp_path / "absent", status=127)
    assert result.stderr == f"symcoll: cannot run '{tmp_path}/absent': No such file or directory\n"


def test_unexecutable_program_gets_one_message(symcoll, tmp_path):
    (tmp_path / "text").touch()
    result = run(symcoll, "run", "-n8", tmp_path / "text", status=126)
    assert result.stderr == f"symcoll: cannot run '{tmp_path}/text': Permission denied\n"


def test_a_rank_may_finish_long_before_the_others(symcoll):
    result = shell_job(symcoll, 2, "[ $SYMCOLL_RANK = 0 ] || sleep 1.5; echo done", "--grace=0")
    assert result.stdout == "done\ndone\n"


@pytest.mark.parametrize(
    ("ending", "status", "message"),
    [("exit 7", 7, "exited with status 7"), ("kill -SEGV $$", 139, "was killed by SIGSEGV")],
)
def test_failure_is_named_and_ends_the_job(symcoll, ending, status, message):
    script = f"ulimit -c 0; [ $SYMCOLL_RANK = 2 ] && {ending}; exec sleep 600"
    first, second = shell_job(symcoll, 4, script, status=status).stderr.splitlines()
    assert first.startswith(f"symcoll: rank 2 {message}")
    assert second == "symcoll: ending the 3 ranks still running"


@promptly
def test_later_failures_get_to_speak_but_are_not_blamed(symcoll):
    script = "[ $SYMCOLL_RANK = 1 ] && exit 1; sleep 0.3; echo own error; kill -KILL $$"
    result = shell_job(symcoll, 3, script, status=1)
    assert result.stdout == "own error\n" * 2
    first, second = result.stderr.splitlines()
    assert first == "symcoll: rank 1 exited with status 1"
    assert re.search("ranks (0, 2|2, 0) was killed by SIGKILL", second)


@pytest.mark.parametrize(
    ("how", "status", "message"),
    [("kill", 137, "was killed by SIGKILL"), ("exit", 3, "exited with status 3")],
)
@pytest.mark.parametrize("ranks", [2, 5])
def test_cause_is_blamed_though_its_peers_exit_first(
    symcoll, programs, ranks, how, status, message
):
    result = run(
        symcoll, "run", "-n", ranks, "--grace=600", programs("victim"), 1, how, status=status
    )
    assert f"symcoll: rank 1 {message}" in result.stderr
    assert len(re.findall("survivor: .*rank 1", result.stderr)) == ranks - 1


def test_cause_is_blamed_though_it_takes_long_to_die(symcoll, programs):
    result = run(symcoll, "run", "-n2", programs("victim"), 1, "linger", status=3)
    assert "symcoll: rank 1 exited with status 3" in result.stderr


def test_stopped_rank_is_named_and_ended(symcoll, programs):
    result = run(symcoll, "run", "-n3", programs("victim"), 1, "stop", status=1)
    assert "symcoll: rank 1 is stopped" in result.stderr


def test_term_comes_first_and_kill_after_the_grace(symcoll, start):
    script = "trap 'echo term; {}' TERM; echo $$; while :; do sleep 0.01; done 2>/dev/null"
    jobs = [
        start(symcoll, "run", "-n2", f"--grace={grace}", "sh", "-c", script.format(reaction))
        for grace, reaction in ((600, "exit"), (0.1, ":"))
    ]
    for job in jobs:
        os.kill(int(read_lines(job, 2)[0]), signal.SIGKILL)
    (status, output, _), (stubborn_status, _, _) = map(finish, jobs)
    assert (status, output, stubborn_status) == (137, "term\n", 137)
