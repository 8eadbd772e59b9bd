"""What the sandbox cannot run: separate kernels, systemd, cgroup v2 and NFS. Removal is last."""

import time
from contextlib import contextmanager

from harness.user import wait_until

CONFIG = "/opt/perflow/etc/perflow.conf"
ALICES_SPOOL = "/var/spool/perflow/2001"
COLLECTORS = "pgrep -u alice -f '^/opt/perflow/python/bin/python3 -I -m perflow.collect '"


@contextmanager
def settings(machine, **values):
    lines = "".join(f"{key} = {value}\n" for key, value in values.items())
    machine.run(f"cp {CONFIG} /root/kept.conf; printf '{lines}' >>{CONFIG}")
    try:
        yield
    finally:
        machine.run(f"cp /root/kept.conf {CONFIG}")


def waiting(machine):
    return machine.run(f"find {ALICES_SPOOL} -maxdepth 2 -name step.facts 2>/dev/null || :").split()


def settle(machine):
    wait_until(lambda: not waiting(machine), timeout=300)


def let_timer_fire(machine, job):
    """The timer itself starts its service, sooner than it would have."""
    unit = f"perflow-{job}"
    show = f"systemctl show -p ActiveState,InactiveEnterTimestampMonotonic {unit}"
    wait_until(lambda: "activating" not in machine.run(show), timeout=900)
    before = machine.run(show)
    sooner = "[Timer]\\nOnActiveSec=1\\nRandomizedDelaySec=0\\nAccuracySec=1\\n"
    machine.run(
        f"printf '{sooner}' | systemctl edit --stdin --runtime {unit}.timer\n"
        f"systemctl restart {unit}.timer"
    )
    wait_until(
        lambda: (now := machine.run(show)) != before and "activating" not in now, timeout=900
    )
    machine.run(f"systemctl revert {unit}.timer")


def hottest(job_name):
    return (
        f"select arg_max(function, self_s) from functions join runs using (run_id) "
        f"where job_name = '{job_name}'"
    )


def test_site_check_passes_as_a_squashed_root_and_leaves_no_folder_of_its_own(machines):
    assert "A step on n1 delivered" in machines.first_check
    assert "failed" not in machines.first_check
    assert "root" not in machines.head.run("ls /export/perflow").split()
    # By its path, or man would keep a copy in its own cache.
    assert "collector_mb" in machines.n1.run("man -l $(man -w perflow.conf)")


def test_a_step_on_two_kernels_is_one_run(machines):
    assert machines.alice("srun -p both -N2 -J two --perflow /mnt/split 3") == "done\n" * 2
    for machine in machines.machines:
        settle(machine)
    assert "three_quarters" in machines.alice("perflow report")
    assert machines.sql("select nodes_reported, state from runs where job_name = 'two'") == [
        "2,COMPLETED"
    ]


def test_site_install_leaves_the_store_to_the_file_server(machines):
    """The guests have no compiler, so the package's plugin stands in for the one that it makes."""
    plugin = "/opt/perflow/lib/perflow/spank_perflow.so"
    machines.head.write("/root/cc", f'cp {plugin} "${{@: -1}}"')
    said = machines.head.run(
        "CC='bash /root/cc' perflow site install --prefix /root/site --store /shared/work/store "
        "--staff-group hpcstaff"
    )
    assert "install -d -o root -m 3777 -g hpcstaff /shared/work/store" in " ".join(said.split())
    machines.head.run("test ! -e /export/work/store")


def test_a_step_of_roots_fails_no_unit(machines):
    assert "root_squash" in machines.head.run("srun --perflow /mnt/split 1")
    let_timer_fire(machines.n1, "collect")
    assert machines.failed_units() == ""
    assert "root" not in machines.head.run("ls /export/perflow").split()


def test_a_limit_kills_the_job_and_not_its_collector(machines):
    machines.alice("srun -J fits --mem=60M --perflow /mnt/crowd 1 1 45")
    machines.alice("srun -J greedy --mem=60M --perflow /mnt/crowd 1 1 200", code=None)
    settle(machines.n1)
    assert machines.sql("select job_name, state from runs where app = 'crowd' order by 1") == [
        "fits,COMPLETED",
        "greedy,OUT_OF_MEMORY",
    ]
    assert machines.n1.run("find /sys/fs/cgroup -name 'job_*'") == ""


def test_a_binary_in_the_jobs_private_tmp_keeps_its_names(machines):
    job = "sbcast /mnt/private /tmp/private && srun /tmp/private 4"
    machines.alice(f"sbatch --wait -J private --perflow --wrap '{job}'")
    settle(machines.n1)
    assert machines.sql(hottest("private")) == ["three_quarters"]


def test_automatic_mode_sees_from_outside_with_contain_spank(machines):
    conf = "/etc/slurm/slurm.conf"
    for machine in machines.machines:
        machine.run(f"sed -i 's/config_overrides/&,contain_spank/' {conf}")
    machines.head.run("scontrol reconfigure")
    wait_until(lambda: machines.head.run("sinfo -hn n1 -o %t").startswith("idle"))
    with settings(machines.n1, mode="auto", min_seconds=1):
        job = "cp /mnt/contained /tmp; echo preload=$LD_PRELOAD; /tmp/contained 6"
        machines.alice(f"sbatch --wait -J auto -o auto.out --wrap '{job}'")
        settle(machines.n1)
    assert machines.alice("cat auto.out") == "preload=\ndone\n"
    assert machines.sql("select method, automatic from runs where job_name = 'auto'") == [
        "nopreload,true"
    ]
    assert machines.sql(hottest("auto")) == ["three_quarters"]


def test_with_the_file_server_stopped_jobs_end_and_collectors_stay_few(machines):
    head, n1 = machines.machines
    with settings(n1, collectors=1, collect_seconds=1):
        head.run("systemctl stop nfs-server")
        try:
            job = "for i in $(seq 12); do srun --perflow true 2>>/tmp/said; done"
            head.run(f"salloc -Q -J outage sh -ec '{job}'", user="alice")
            assert 1 <= len(n1.run(COLLECTORS).split()) <= 9
            loaded = n1.run(
                f"for pid in $({COLLECTORS}); do grep -l libarrow /proc/$pid/maps || :; done"
            )
            assert len(loaded.split()) == 1
            cgroups = n1.run(f"for pid in $({COLLECTORS}); do cat /proc/$pid/cgroup || :; done")
            assert "job_" not in cgroups
            assert len(waiting(n1)) == 12
        finally:
            head.run("systemctl start nfs-server")
    assert "drain" not in head.run("sinfo -h -o %T")
    wait_until(lambda: not n1.run(f"{COLLECTORS} || :"), timeout=400)
    let_timer_fire(n1, "collect")
    assert waiting(n1) == []
    assert machines.sql(
        "select count(*), count(distinct step_id) from runs where job_name = 'outage'"
    ) == ["12,12"]


def test_after_a_power_loss_the_timer_saves_what_reached_the_disk(machines):
    head, n1 = machines.machines
    started = "srun -J {} --perflow /mnt/{} 600 >/dev/null 2>&1 &"
    machines.alice(started.format("synced", "split"))
    wait_until(lambda: waiting(n1))
    time.sleep(10)
    n1.run("sync")
    machines.alice(started.format("unsynced", "split"))
    wait_until(lambda: len(waiting(n1)) == 2)
    n1.run("touch /root/now; sync /root/now")  # the journal has the new files, and not their data
    n1.power_off()
    head.run("scancel --user alice")
    machines.boot(n1)
    assert len(waiting(n1)) == 2
    let_timer_fire(n1, "collect")
    assert waiting(n1) == []
    assert machines.failed_units() == ""
    assert machines.sql(hottest("synced")) == ["three_quarters"]
    wait_until(lambda: not head.run("squeue -h"), timeout=300)


def test_the_timer_processes_each_users_runs_and_only_staff_read_all(machines):
    head = machines.head
    head.run("srun -J bobs --perflow /mnt/split 1", user="bob")
    wait_until(lambda: head.run("find /export/perflow/bob -name '*.parquet' 2>/dev/null || :"))
    let_timer_fire(head, "process")
    assert machines.failed_units() == ""
    users = "select distinct user_name from runs order by 1"
    assert machines.sql(users, "staffer") == ["alice", "bob"]
    assert machines.sql(users, "alice") == ["alice"]
    metrics = head.run("perflow site status --format prometheus", user="staffer")
    assert "perflow_unreadable_users 0.0" in metrics


def test_staff_in_too_many_groups_are_told_the_cause(machines):
    head = machines.head
    head.run("for n in $(seq 2900 2920); do groupadd -g $n -U staffer g$n; done")
    assert "only of the first 16" in " ".join(
        head.run("perflow site status", user="staffer").split()
    )


def test_an_upgrade_keeps_the_settings_the_timer_and_a_running_job(machines):
    n1 = machines.n1
    with settings(n1, spool_mb=63):
        machines.alice("sbatch -J during -o during.out --wrap 'srun --perflow /mnt/split 30'")
        wait_until(lambda: waiting(n1))
        n1.run("apt-get install -y /mnt/upgrade/perflow-node_*.deb")
        assert n1.run("dpkg-query -W perflow-node").endswith(".2\n")
        assert (
            n1.run(f"tail -1 {CONFIG}; systemctl is-active perflow-collect.timer")
            == "spool_mb = 63\nactive\n"
        )
        settle(n1)
    assert machines.sql(hottest("during")) == ["three_quarters"]


def test_a_diskless_node_collects_from_shared_storage_under_the_same_deadline(machines):
    head, n1 = machines.machines
    head.run(machines.manual("On the file server, for diskless nodes"))
    n1.run("apt-get install -y /packages/perflow-diskless_*.deb")
    assert int(n1.run("du -sk /opt/perflow").split()[0]) < 5000
    assert "lacks AVX2 or BMI2" in " ".join(n1.run("perflow site check --no-step").split())
    assert "lacks AVX2" in n1.run("perflow list", user="alice", code=1)
    machines.alice("srun -J diskless --perflow /mnt/split 2")
    settle(n1)
    assert machines.sql(hottest("diskless")) == ["three_quarters"]
    with settings(n1, collect_seconds=3):
        n1.run("echo 3 >/proc/sys/vm/drop_caches")
        head.run("systemctl stop nfs-server")
        try:
            said = head.run("srun --perflow /mnt/split 1", user="alice", timeout=50)
        finally:
            head.run("systemctl start nfs-server")
    assert said.startswith("done\n")
    assert "taking longer than the site allows" in said
    n1.run("apt-get install -y /packages/perflow-node_*.deb; apt-get purge -y perflow-diskless")
    n1.run("systemctl enable --now perflow-collect.timer")
    wait_until(lambda: not n1.run(f"{COLLECTORS} || :"), timeout=400)


def test_removal_leaves_nothing_and_jobs_go_on(machines):
    head, n1 = machines.machines
    head.run(f"rm -r {machines.NO_GATHERS} /root/site /var/spool/perflow")
    n1.run("systemctl start perflow-collect; echo mode = broken >>" + CONFIG)
    n1.run(f"! systemctl start perflow-collect; sed -i '$d' {CONFIG}")
    assert "perflow-collect.service" in machines.failed_units()
    n1.run(machines.manual("On each compute node, to remove"))
    head.run(machines.manual("On each login node, to remove"))
    for machine in machines.machines:
        assert machine.run("find / -xdev -path /export -prune -o -ipath '*perflow*' -print") == ""
        assert machine.run("systemctl list-units --all --no-legend 'perflow*'") == ""
    assert machines.alice("srun hostname") == "n1\n"
    assert head.run("find /export/perflow/alice -name '*.parquet'")
