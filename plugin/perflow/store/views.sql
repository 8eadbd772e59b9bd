-- The views that are more than a stored table. Each stored table is a view of its own name.

CREATE VIEW stacks AS
SELECT run_id, rank, thread, frames, category, samples, cpu_s, process_id, path_id, modules, status
FROM path_samples JOIN paths USING (run_id, path_id);

CREATE VIEW stack_events AS
SELECT run_id, rank, thread, frames, event, value, process_id, path_id
FROM path_events JOIN paths USING (run_id, path_id);

CREATE VIEW timeline AS
SELECT run_id, rank, thread, time_s, width_s, frames[-1] AS function, frames, category, samples,
    cpu_s, process_id, path_id
FROM path_times JOIN paths USING (run_id, path_id);

-- Slurm reuses job ids, so the time of submission is part of a job's identity. A run that lacks it
-- goes with the run before it. A job holds its cores whether or not a step uses them.
CREATE VIEW jobs AS
WITH steps AS (
    SELECT *,
        epoch(started_at) + elapsed_s AS ended,
        coalesce(submitted_at, max(submitted_at) OVER (
            PARTITION BY cluster, job_id, restart, user_name ORDER BY started_at)) AS submission
    FROM runs
    WHERE job_id IS NOT NULL
)
SELECT cluster, job_id, max(array_job_id) AS array_job_id, max(array_task_id) AS array_task_id,
    restart, user_name, max(account) AS account,
    coalesce(max(state) FILTER (step_id = 'batch'), arg_max(state, ended)) AS state,
    max(ended) - epoch(min(started_at)) AS elapsed_s,
    (max(ended) - epoch(min(started_at))) * coalesce(max(job_cpus), max(cpus_allocated)) / 3600
        AS core_hours,
    submission AS submitted_at, min(started_at) AS started_at, list(run_id ORDER BY started_at) AS run_ids
FROM steps
GROUP BY cluster, job_id, restart, user_name, submission;
