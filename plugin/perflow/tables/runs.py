"""The tables that describe a run: its job, hosts, ranks, processes and threads."""

from perflow.tables.columns import OF_PROCESS, Tables, columns

_JOB = """cluster PUBLIC, job_id BIGINT, array_job_id BIGINT, array_task_id BIGINT,
    het_job_id BIGINT, het_job_offset INTEGER, restart INTEGER, account PUBLIC, partition PUBLIC,
    job_name PATH, job_nodes INTEGER, job_cpus INTEGER, time_limit_s DOUBLE"""
_HOST = """host PUBLIC, cpu_model PUBLIC, kernel PUBLIC, microcode PUBLIC, governor PUBLIC,
    huge_pages PUBLIC, peak_memory_bytes BIGINT, cpus_online INTEGER, threads_per_core INTEGER,
    topology PUBLIC"""
_HEAP = "heap_mode PUBLIC, heap_peak_bytes BIGINT, access_kind PUBLIC, lost_accesses BIGINT"
_FOOTPRINT = """resident_bytes BIGINT, most_resident_bytes BIGINT, virtual_bytes BIGINT,
    heap_bytes BIGINT, most_heap_bytes BIGINT"""
_OBSERVER = "observer_cpu_s DOUBLE, observer_memory_bytes BIGINT"
_OBSERVED = """has_runtime BOOLEAN, bytes_read BIGINT, bytes_written BIGINT, brief_user_s DOUBLE,
    brief_system_s DOUBLE, brief_bytes_read BIGINT, brief_bytes_written BIGINT"""
# What Slurm's accounting adds to a run, once its job has ended.
_ACCOUNTED = """accounting PUBLIC, energy_j DOUBLE, job_state PUBLIC, job_elapsed_s DOUBLE,
    job_memory_bytes BIGINT, job_energy_j DOUBLE"""

ACCOUNTED_FACTS = tuple(columns(_ACCOUNTED))
JOB_FACTS = (*columns(_JOB), "is_batch_job")
HOST_FACTS = (*columns(_HOST), *columns(_OBSERVER), "max_sample_hz")

TABLES = Tables(
    node={
        "step": f"""run_id PUBLIC, kind PUBLIC, step_id PUBLIC, {_JOB}, {_HOST},
            submitted_ns BIGINT, slurm_ending PUBLIC, command HIDDEN, spec PUBLIC, tag PUBLIC,
            requested_hz INTEGER, unwind PUBLIC, events PUBLIC[], nodes INTEGER, tasks INTEGER,
            cpus INTEGER, mem_limit_bytes BIGINT, started_ns BIGINT, ended_ns BIGINT,
            oom_kills INTEGER, launched_others BOOLEAN, lost_processes INTEGER, automatic BOOLEAN,
            omissions PUBLIC[], brief_processes BIGINT, brief_cpu_s DOUBLE,
            perflow_version PUBLIC, method PUBLIC, suspended_s DOUBLE, stolen_share DOUBLE,
            {_OBSERVER}, max_sample_hz INTEGER, is_batch_job BOOLEAN""",
        "task": """task INTEGER, pid INTEGER, exit_code INTEGER, signal INTEGER, started_ns BIGINT,
            ended_ns BIGINT, max_rss_bytes BIGINT""",
        "process": f"""process INTEGER, parent INTEGER, pid INTEGER, rank INTEGER,
            mpi_size INTEGER, role PUBLIC, exe PATH, arguments ARGUMENTS[], environment HIDDEN[],
            started_ns BIGINT, ended_ns BIGINT, ending PUBLIC, exit_code INTEGER, signal INTEGER,
            user_s DOUBLE, system_s DOUBLE, max_rss_bytes BIGINT, cpus INTEGER[],
            lost_samples BIGINT, slowdown INTEGER, handler_s DOUBLE, paced_s DOUBLE,
            display PUBLIC[], mpi_library PUBLIC, world_size INTEGER, mpi_calls PUBLIC[],
            io_wrapped BOOLEAN, lost_records BIGINT, lost_events BIGINT, heap_peak_ns BIGINT,
            {_HEAP}, {_OBSERVED}, spawned INTEGER, input_pipe BIGINT, output_pipe BIGINT""",
        "thread": """process INTEGER, thread INTEGER, tid INTEGER, name PUBLIC,
            sampled_event PUBLIC, started_ns BIGINT, ended_ns BIGINT, user_s DOUBLE,
            system_s DOUBLE, waiting_for_cpu_s DOUBLE, cpus INTEGER[], mpi_s DOUBLE,
            mpi_off_cpu_s DOUBLE, mpi_waiting_s DOUBLE, io_s DOUBLE, io_off_cpu_s DOUBLE,
            io_waiting_s DOUBLE, observed BOOLEAN, waiting_for_gil_s DOUBLE""",
        "counter": "process INTEGER, event PUBLIC, value BIGINT, status PUBLIC, encoding PUBLIC",
        "footprint": f"process INTEGER, time_us BIGINT, {_FOOTPRINT}",
    },
    published={
        "runs": f"""run_id PUBLIC, kind PUBLIC, step_id PUBLIC, steps PUBLIC[], {_JOB},
            submitted_at TIMESTAMPTZ, user_name PUBLIC, app PUBLIC, interpreter PUBLIC,
            command HIDDEN, arguments ARGUMENTS[], environment HIDDEN[], tag PUBLIC,
            started_at TIMESTAMPTZ, elapsed_s DOUBLE, nodes INTEGER, nodes_reported INTEGER,
            ranks INTEGER, threads INTEGER, cpus_allocated INTEGER, mem_limit_bytes BIGINT,
            state PUBLIC, exit_code INTEGER, signal INTEGER, clean_exit BOOLEAN,
            only_launched BOOLEAN, spec PUBLIC, unwind PUBLIC, sampled_event PUBLIC,
            requested_hz INTEGER, sample_hz DOUBLE, samples BIGINT, lost_samples BIGINT,
            lost_processes INTEGER, cpu_s DOUBLE, unsymbolized_s DOUBLE, parts PUBLIC[],
            mpi_library PUBLIC, lost_records BIGINT, io_recorded BOOLEAN, waits_until_s DOUBLE,
            memory_units PUBLIC, timing_units PUBLIC, display_precision PUBLIC,
            automatic BOOLEAN, omissions PUBLIC[], brief_processes BIGINT, brief_cpu_s DOUBLE,
            stored_at TIMESTAMPTZ, node_bytes BIGINT, {_ACCOUNTED}, perflow_version PUBLIC,
            launched_others BOOLEAN, method PUBLIC, suspended_s DOUBLE,
            component_job_ids BIGINT[], waits_recorded_share DOUBLE, is_batch_job BOOLEAN""",
        "hosts": f"""run_id PUBLIC, {_HOST}, clock_offset_s DOUBLE, cpus_allocated INTEGER,
            {_OBSERVER}, max_sample_hz INTEGER""",
        "ranks": """run_id PUBLIC, rank INTEGER, host PUBLIC, cpu_binding PUBLIC, threads INTEGER,
            elapsed_s DOUBLE, user_s DOUBLE, system_s DOUBLE, waiting_for_cpu_s DOUBLE,
            cpu_s DOUBLE, mpi_s DOUBLE, max_rss_bytes BIGINT""",
        "processes": f"""run_id PUBLIC, process_id INTEGER, parent_id INTEGER, rank INTEGER,
            host PUBLIC, pid INTEGER, exe PATH, command HIDDEN, started_at TIMESTAMPTZ,
            elapsed_s DOUBLE, ending PUBLIC, exit_code INTEGER, signal INTEGER, user_s DOUBLE,
            system_s DOUBLE, max_rss_bytes BIGINT, samples BIGINT, lost_samples BIGINT,
            slowdown INTEGER, handler_s DOUBLE, max_virtual_bytes BIGINT, grown_bytes BIGINT,
            grown_from_s DOUBLE, heap_peak_s DOUBLE, {_HEAP}, world_size INTEGER,
            {_OBSERVED}, is_spawned BOOLEAN, program PUBLIC, pool INTEGER, pipeline INTEGER""",
        "threads": """run_id PUBLIC, process_id INTEGER, rank INTEGER, thread INTEGER,
            tid INTEGER, name PUBLIC, sampled_event PUBLIC, elapsed_s DOUBLE, user_s DOUBLE,
            system_s DOUBLE, waiting_for_cpu_s DOUBLE, mpi_s DOUBLE, cpu_binding PUBLIC,
            waiting_for_gil_s DOUBLE""",
        "counters": """run_id PUBLIC, rank INTEGER, event PUBLIC, value BIGINT, status PUBLIC,
            encoding PUBLIC""",
        "memory": f"{OF_PROCESS}, time_s DOUBLE, {_FOOTPRINT}",
    },
    passed_through={"footprint": "memory"},
)
