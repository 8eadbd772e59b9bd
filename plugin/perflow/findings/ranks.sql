-- The ranks that rules may judge. One that the runtime never entered, or left early, would seem to be
-- idle, and is left out.
SELECT run_id, rank, host, cores, coalesce(runnable_threads, cores) AS runnable_threads,
    -- Its life, without MPI_Init and MPI_Finalize.
    greatest(0, life_s - coalesce(setup_s, 0)) AS runtime_s,
    -- Blocked while it lived, outside MPI and file calls.
    greatest(0, blocked_s - (run_s - life_s)) AS paused_s,
    -- For a CPU, by each of the threads that wanted one.
    coalesce(threads_waited_s, 0) / coalesce(runnable_threads, cores) AS waiting_s,
    work_s AS recorded_work_s, mpi_s, useful_s
FROM rank_verdicts
JOIN (
    SELECT run_id, rank, host, kind, runs.elapsed_s AS run_s, waiting_for_cpu_s AS threads_waited_s,
        least(runs.elapsed_s, coalesce(ranks.elapsed_s, 0)) AS life_s
    FROM ranks JOIN runs USING (run_id)
) USING (run_id, rank)
JOIN (
    SELECT run_id, rank, count(waiting_for_cpu_s) = count(*) AS is_measured FROM threads GROUP BY ALL
) USING (run_id, rank)
LEFT JOIN (
    SELECT run_id, rank, sum(wall_s) AS setup_s FROM mpi_operations WHERE call IN {setup_calls} GROUP BY ALL
) USING (run_id, rank)
WHERE cores IS NOT NULL AND (is_measured OR kind = 'import')
