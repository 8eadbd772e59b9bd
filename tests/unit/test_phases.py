from perflow.analysis.sources.observer import Phase
from perflow.render.sources.observer import _phase_table


def test_phases_are_shown_for_several_programs_and_not_for_a_slow_start():
    start = Phase(programs=[], time_s=0, wall_s=1, cpu_s=0.1)
    solve = Phase(programs=["solve"], time_s=1, wall_s=4, cpu_s=8)
    pack = Phase(programs=["gzip"], time_s=5, wall_s=2, cpu_s=2)
    assert _phase_table([start, solve], 5, 2).rows == []
    assert [row[2:] for row in _phase_table([start, solve, pack], 7, 2).rows] == [
        ["0.1 of 2", "(between programs)"],
        ["2.0 of 2", "solve"],
        ["1.0 of 2", "gzip"],
    ]
