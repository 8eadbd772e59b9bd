"""A real slurmdbd on MariaDB. It listens on every address, so it gets a network of its own."""

import os
import subprocess
from contextlib import ExitStack, contextmanager

from harness.apps import need
from harness.cluster import ClusterUser, sandbox
from harness.user import User, wait_until

NETWORK = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up && exec cat"
CONFIG = """AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
DbdHost=localhost
SlurmUser=root
PidFile={folder}/slurmdbd.pid
LogFile={folder}/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
"""


class AccountedUser(ClusterUser):
    def database(self, statement):
        socket = self.environment["MYSQL_UNIX_PORT"]
        self.execute("mariadb", "--no-defaults", "-S", socket, "slurm_acct_db", "-e", statement)


@contextmanager
def running(user, *command, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with user.start(*command, **quiet | options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def accounted_cluster(folder):
    """Yields a function that makes a user of it, in a folder."""
    owner = User(folder)
    owner.environment["PATH"] += ":/usr/sbin:/sbin"
    for program in ("mariadb-install-db", "nsenter", "/usr/sbin/slurmdbd", "/usr/sbin/mariadbd"):
        need(program)
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(running(owner, "unshare", "-n", "sh", "-c", NETWORK, **pipes))
        if not holder.stdout.readline():
            yield None
            return
        owner.prefix = "nsenter", "--net", "--target", holder.pid
        owner.environment["MYSQL_UNIX_PORT"] = str(folder / "db.socket")

        data = ["--no-defaults", f"--datadir={folder}/data", "--user=root"]
        data += ["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]
        owner.execute("mariadb-install-db", *data, "--skip-test-db")
        stack.enter_context(running(owner, "mariadbd", *data, "--skip-networking"))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "log", "seed")]
        socket = f"{folder}/munge.socket"
        stack.enter_context(running(owner, "munged", "-F", "-f", f"--socket={socket}", *files))
        wait_until(lambda: len(list(folder.glob("*.socket"))) == 2)

        (folder / "slurmdbd.conf").touch(0o600)
        (folder / "slurmdbd.conf").write_text(CONFIG.format(folder=folder))
        beside = {"SLURM_CONF": folder / "slurm.conf"}
        stack.enter_context(running(owner, "slurmdbd", "-D", env=beside))
        log = folder / "slurmdbd.log"
        wait_until(lambda: log.exists() and " started" in log.read_text())

        settings = {"Type": "accounting_storage/slurmdbd", "Host": "127.0.0.1", "Pass": socket}
        options = [f"--set=AccountingStorage{key}={value}" for key, value in settings.items()]
        environment = stack.enter_context(sandbox(owner, "perflow", *options))

        def make_user(own_folder):
            user = AccountedUser(own_folder, environment)
            user.prefix = owner.prefix
            return user

        yield make_user
