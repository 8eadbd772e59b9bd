"""A program may confine itself. Where the runtime cannot work on, it steps aside and says why."""

import os
import platform
import pwd
import subprocess
import sys

import pytest

from harness.apps import ROOT, need


def assert_stepped_aside(user, reason, said):
    assert user.row("select omissions, state from runs") == ([reason], "COMPLETED")
    assert said in user.perflow("report").stdout


@pytest.mark.parametrize("spec", ["", "freq=10000,io,heap"])
@pytest.mark.parametrize("case", ["allow_list", "every_thread", "deny_list"])
def test_a_seccomp_filter(user, apps, case, spec):
    assert "done" in user.assert_unchanged(apps.confined, case, spec=spec).stdout
    assert_stepped_aside(user, "seccomp", "with seccomp")
    assert user.self_seconds()["before"] > 0.05


def test_seccomp_s_strict_mode(user, apps):
    if user.execute(apps.confined, "strict", code=None).returncode:
        pytest.skip("this machine has a seccomp filter already")
    user.assert_unchanged(apps.confined, "strict")
    assert_stepped_aside(user, "seccomp", "with seccomp")


def test_sampling_goes_on_under_a_filter_that_allows_it(user, apps):
    user.assert_unchanged(apps.confined, "harmless_filter")
    assert user.value("select omissions from runs") == []
    assert (
        user.value("select count(distinct process_id) from stacks where frames[-1] = 'after'") == 2
    )


THROUGH_CTYPES = """import ctypes, os, struct
KILL, ALLOW = 0x80000000, 0x7FFF0000
write, leave = {"x86_64": (1, 231), "aarch64": (64, 94)}[os.uname().machine]
steps = (32, 0, 0, 0), (21, 2, 0, write), (21, 1, 0, leave), (6, 0, 0, KILL), (6, 0, 0, ALLOW)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = struct.pack("HP", len(steps), ctypes.addressof(code))
libc = ctypes.CDLL("libc.so.6")
assert libc.prctl(38, 1, 0, 0, 0) == libc.prctl(22, 2, program) == 0
for _ in range(3 * 10**6):
    pass
os.write(1, b"done")
os._exit(0)"""


def test_a_filter_that_a_script_installs_through_libc_s_own_handle(user):
    assert user.assert_unchanged(sys.executable, "-c", THROUGH_CTYPES).stdout == "done"
    assert_stepped_aside(user, "seccomp", "with seccomp")


def sshd_options(user):
    """For a server that talks to one client, over that client's pipes."""
    unpacked = ROOT / ".cache/sshd"
    if not (unpacked / "usr/sbin/sshd").exists():
        pytest.skip("there is no sshd: scripts/test downloads it")
    for key in ("host", "client"):
        user.execute(need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key)
    settings = {
        "HostKey": user.folder / "host",
        "AuthorizedKeysFile": user.folder / "client.pub",
        "StrictModes": "no",
    }
    for setting, name in (("SshdSessionPath", "sshd-session"), ("SshdAuthPath", "sshd-auth")):
        if (unpacked / "usr/lib/openssh" / name).exists():
            settings[setting] = unpacked / "usr/lib/openssh" / name
    (user.folder / "sshd_config").write_text("".join(f"{k} {v}\n" for k, v in settings.items()))
    proxy = f"{unpacked}/usr/sbin/sshd -i -f {user.folder}/sshd_config -E {user.folder}/sshd.log"
    options = "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=error"
    options += "BatchMode=yes", "IdentityAgent=none", f"ProxyCommand={proxy}"
    return ["-F", os.devnull, "-i", "client", *(f"-o{option}" for option in options)]


def as_ordinary_user(user):
    """Under root, sshd wants an account and a folder in /run that only its package makes."""
    if os.geteuid() != 0:
        return ()
    prefix = need("unshare"), "--user", f"--map-user={pwd.getpwnam('nobody').pw_uid}"
    if subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("this machine allows no user namespace")
    return prefix


def test_sshd_inside_a_job(user):
    """Its child confines itself before it exchanges keys, so any answer shows that it lived."""
    command = *as_ordinary_user(user), need("ssh"), *sshd_options(user), "job", "echo in"
    result = user.assert_unchanged(*command, spec="freq=10000", code=None)
    assert "Accepted publickey" in (user.folder / "sshd.log").read_text(), result
    assert user.value("select omissions from runs") == ["seccomp"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 can turn its clock off")
def test_a_program_that_forbids_the_time_stamp_counter(user, apps):
    user.assert_unchanged(apps.confined, "no_clock")
    assert_stepped_aside(user, "no_clock", "time-stamp counter")


@pytest.mark.parametrize("case", ["locks_memory", "limits_address_space", "limits_descriptors"])
def test_a_limit_is_all_the_program_s(user, apps, case):
    assert user.assert_unchanged(apps.confined, case).stdout == "done\n"
    assert {"before", "after"} <= user.self_seconds().keys()


@pytest.mark.parametrize("limit", ["-Sn 256", "-n 256"])
def test_the_program_keeps_all_of_its_descriptors(user, apps, limit):
    user.assert_unchanged("sh", "-c", f"ulimit {limit}; exec {apps.lives} count_descriptors")
    assert user.self_seconds()["late"] > 0.05


def test_under_valgrind(user, apps):
    user.assert_unchanged(need("valgrind"), "-q", "--tool=none", apps.signal_stacks, "small")
    assert_stepped_aside(user, "valgrind", "under Valgrind")


SCAN = """import fcntl, os, resource
def is_open(probe, fd):
    try:
        return bool([probe(fd)])
    except OSError:
        return False
for probe in (os.fstat, lambda fd: fcntl.fcntl(fd, fcntl.F_GETFD)):
    print([fd for fd in range(5000) if is_open(probe, fd)])
resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
print(is_open(os.fstat, os.dup2(1, 1024)))"""


@pytest.mark.parametrize("spec", ["task-clock", "task-clock,io"])
def test_a_search_for_open_descriptors_finds_only_the_program_s(user, spec):
    command = "sh", "-c", 'ulimit -Sn 1024; exec "$@"', "sh", sys.executable, "-c", SCAN
    assert user.assert_unchanged(*command, spec=spec).stdout == "[0, 1, 2]\n" * 2 + "True\n"
