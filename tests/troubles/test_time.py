"""The parts of the time, and wall_stacks."""

from pytest import approx

from harness.troubles import run_id
from perflow.tables.verdicts import PART_COLUMNS


def test_the_parts_add_up_and_little_is_unexplained(kept):
    query = f"select {', '.join(PART_COLUMNS)}, elapsed_s from verdicts"
    for *parts, elapsed_s in kept.sql(query):
        assert sum(parts) == approx(elapsed_s)
        assert min(parts) > -1e-9
        assert parts[PART_COLUMNS.index("unexplained_s")] < 0.05 * elapsed_s


def test_the_parts_and_efficiencies_of_known_programs(kept):
    def of(name, expression):
        return kept.sql(f"select {expression} from verdicts where run_id = ?", run_id(name))[0][0]

    assert of("asleep", "blocked_s / elapsed_s") == approx(1, abs=0.01)
    assert of("interference", "waiting_for_cpu_s / compute_s") == approx(1, abs=0.05)
    assert of("imbalance", "load_balance") == approx(0.75, abs=0.02)
    assert of("idle_cores", "unused_cores") == approx(0.5, abs=0.02)
    assert of("healthy", "parallel_efficiency") > 0.9


def test_wall_stacks_closes_each_rank_s_time(kept):
    gaps = kept.sql("""
        select walls_s + waiting_for_cpu_s + unexplained_s - elapsed_s
        from (select run_id, rank, sum(wall_s) as walls_s from wall_stacks group by all)
        right join rank_verdicts using (run_id, rank) join runs using (run_id)""")
    assert [gap for (gap,) in gaps] == approx([0] * len(gaps), abs=1e-5)


def test_threads_that_run_together_share_the_time(kept):
    query = "select sum({}) from {} where run_id = ? and frames[-1] = 'work'"
    ((cpu_s,),) = kept.sql(query.format("cpu_s", "stacks"), run_id("two_threads"))
    ((wall_s,),) = kept.sql(query.format("wall_s", "wall_stacks"), run_id("two_threads"))
    assert (cpu_s, wall_s) == approx((1.6, 0.8), rel=0.02)


def test_a_sleep_has_its_path_and_its_call(kept):
    query = """select rank, state, wait, wall_s from wall_stacks
        where run_id = ? and list_contains(frames, 'planted_sleep')"""
    assert kept.sql(query, run_id("late_sleeper")) == [(1, "blocked", "timer", approx(1, rel=0.01))]
