"""The parts of a run's time, and the tables that judge the run."""

from dataclasses import dataclass

from perflow.tables.columns import Tables


@dataclass(frozen=True)
class Part:
    name: str
    label: str
    colour: str  # a CSS background

    @property
    def column(self) -> str:
        return f"{self.name}_s"


# They are disjoint, and add up to the elapsed time. The hues are Okabe and Ito's, which stay apart
# under each kind of colour blindness, and a violet.
PARTS = (
    Part("compute", "compute", "#56b4e9"),
    Part("mpi", "MPI", "#e69f00"),
    Part("gpu", "waiting for a GPU", "#9aa2f2"),
    Part("spin", "spinning", "#d796bb"),
    Part("io", "I/O", "#2fbd97"),
    Part("system", "system", "#f0854a"),
    Part("waiting_for_cpu", "waiting for a CPU", "#f0e442"),
    Part("blocked", "blocked", "#9aa5b1"),
    Part(
        "unexplained",
        "unexplained",
        "repeating-linear-gradient(135deg, #c5ccd4 0 4px, #eef1f4 4px 8px)",
    ),
)
PART_COLUMNS = tuple(part.column for part in PARTS)

_PARTS = ", ".join(f"{column} DOUBLE" for column in PART_COLUMNS if column != "gpu_s")

TABLES = Tables(
    published={
        "rank_verdicts": f"""run_id PUBLIC, rank INTEGER, {_PARTS}, useful_s DOUBLE, cores INTEGER,
            work_s DOUBLE, runnable_threads INTEGER, stolen_s DOUBLE, gpu_s DOUBLE""",
        "verdicts": f"""run_id PUBLIC, elapsed_s DOUBLE, {_PARTS}, unused_cores DOUBLE,
            load_balance DOUBLE, communication_efficiency DOUBLE, parallel_efficiency DOUBLE,
            stolen_s DOUBLE, gpu_s DOUBLE""",
        "findings": """run_id PUBLIC, kind PUBLIC, message SENTENCE, cost_s DOUBLE,
            evidence SENTENCE, next_step SENTENCE, ranks INTEGER[], function CODE,
            gpu_hours DOUBLE""",
    }
)
