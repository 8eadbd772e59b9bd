-- Comparable runs have the same. A run whose arguments were not kept has it as its last argument.
CREATE MACRO arguments_digest(arguments) AS
if(regexp_full_match(coalesce(arguments[-1], ''), 'digest:[0-9a-f]{16}'), arguments[-1],
    'digest:' || sha256(coalesce(array_to_string(arguments, chr(0)), ''))[:16]);

-- Slurm reuses job ids, so the time of submission is part of a job's identity. A run that lacks it
-- goes with the run before it. A job holds its cores whether or not a step uses them, but not
-- while it is suspended.
CREATE VIEW jobs AS
WITH steps AS (
    SELECT *,
        epoch(started_at) + elapsed_s + coalesce(suspended_s, 0) AS ended,
        coalesce(submitted_at, max(submitted_at) OVER (
            PARTITION BY cluster, job_id, restart, user_name ORDER BY started_at)) AS submission
    FROM runs
    WHERE job_id IS NOT NULL
)
SELECT cluster, job_id, max(array_job_id) AS array_job_id, max(array_task_id) AS array_task_id,
    restart, user_name, max(account) AS account,
    coalesce(max(job_state), max(state) FILTER (step_id = 'batch'), arg_max(state, ended)) AS state,
    greatest(max(job_elapsed_s), max(ended) - epoch(min(started_at)) - coalesce(max(suspended_s), 0)) AS elapsed_s,
    greatest(max(job_elapsed_s), max(ended) - epoch(min(started_at)) - coalesce(max(suspended_s), 0))
        * coalesce(max(job_cpus), max(cpus_allocated)) / 3600 AS core_hours,
    submission AS submitted_at, min(started_at) AS started_at, list(run_id ORDER BY started_at) AS run_ids,
    arg_max(time_limit_s, ended) AS time_limit_s, max(job_memory_bytes) AS requested_memory_bytes,
    max(job_energy_j) AS energy_j
FROM steps
GROUP BY cluster, job_id, restart, user_name, submission;

-- Runs whose times can be compared have the same `setup`. An import does not say how it ended, nor
-- always an mpirun that was seen from outside.
CREATE VIEW comparable_runs AS
SELECT run_id, user_name, app, ranks, threads, arguments_digest(arguments) AS digest,
    md5(concat_ws(chr(0), user_name, app, ranks, coalesce(threads, 0), digest)) AS setup,
    started_at, elapsed_s, arguments,
    cpus_allocated, job_id, tag
FROM runs
WHERE coalesce(state = 'COMPLETED', kind IN ('import', 'mpirun')) AND NOT only_launched AND elapsed_s > 0
    AND app IS NOT NULL;
