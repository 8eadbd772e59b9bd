-- The queries of `perflow efficiency`.

-- name: job_attempts
-- A run without Slurm is a job of its own. Comparable jobs have the same `setup`.
WITH own AS (FROM runs WHERE user_name = $user AND epoch(started_at) >= $since), attempts AS (
    SELECT run_ids, state, elapsed_s, time_limit_s, requested_memory_bytes
    FROM jobs WHERE user_name = $user AND epoch(started_at) >= $since
    UNION ALL
    SELECT [run_id], state, elapsed_s, NULL, NULL FROM own WHERE job_id IS NULL AND kind IN ('local', 'mpirun')
)
SELECT run_ids, any_value(cluster) AS cluster, any_value(job_id) AS job_id,
    any_value(array_job_id) AS array_job_id, any_value(array_task_id) AS array_task_id,
    coalesce(any_value(restart), 0) AS restart, coalesce(any_value(job_name), any_value(app)) AS name,
    min(started_at) AS started_at, any_value(job.state) AS state, any_value(job.elapsed_s) AS elapsed_s,
    any_value(job.time_limit_s) AS time_limit_s, any_value(requested_memory_bytes) AS memory_bytes,
    md5(concat_ws(chr(0), any_value(cluster), any_value(job_nodes),
        list_sort(list(concat_ws(chr(1), app, ranks, arguments_digest(arguments))) FILTER (NOT only_launched))::VARCHAR))
        AS setup
FROM (SELECT *, unnest(run_ids) AS run_id FROM attempts WHERE elapsed_s IS NOT NULL) AS job JOIN own USING (run_id)
GROUP BY run_ids
ORDER BY started_at, run_ids;

-- name: runs_of_jobs
SELECT run_id, kind, step_id, state, epoch_us(started_at) AS began_us,
    began_us + (1e6 * (coalesce(elapsed_s, 0) + coalesce(suspended_s, 0)))::BIGINT AS ended_us,
    only_launched, nodes_reported < nodes AS lacks_nodes, het_job_id IS NOT NULL AS is_heterogeneous,
    coalesce('stopped' IN omissions OR (method = 'nopreload' AND 'observer_lost' IN omissions), false) AS is_partly_seen,
    is_batch_job, job_nodes, job_cpus, mem_limit_bytes, job_elapsed_s
FROM runs
WHERE run_id IN (SELECT unnest($runs::VARCHAR[])) AND started_at IS NOT NULL;

-- name: hosts_of_jobs
-- `busy_cores` is unknown if a rank worked and was not sampled. `burst_s` is how much longer the run
-- would take on just those cores, for the moments at which it used more.
WITH chosen AS (SELECT unnest($runs::VARCHAR[]) AS run_id), tasks AS (
    SELECT run_id, host, count(*) AS tasks, sum(user_s + system_s) AS cpu_s, max(max_rss_bytes) AS process_bytes,
        if(bool_and(coalesce(cores > 0 AND (ranks.cpu_s IS NOT NULL OR user_s + system_s < elapsed_s / 10), false)),
            sum(coalesce(runnable_threads, cores)), NULL)::INTEGER AS busy_cores,
        max(coalesce(runnable_threads, cores)) AS task_cores
    FROM (FROM ranks SEMI JOIN chosen USING (run_id)) AS ranks
    LEFT JOIN (SELECT run_id, rank, cores, runnable_threads FROM rank_verdicts SEMI JOIN chosen USING (run_id)) USING (run_id, rank)
    GROUP BY ALL
), bursts AS (
    SELECT run_id, host, sum(greatest(0, usage.cpu_s / busy_cores - interval_s)) AS burst_s
    FROM node_usage AS usage JOIN tasks USING (run_id, host)
    GROUP BY ALL
)
SELECT run_id, host, peak_memory_bytes, coalesce(threads_per_core, 1) AS threads_per_core,
    coalesce(tasks, 0) AS tasks, cpu_s, process_bytes, busy_cores, task_cores, coalesce(burst_s, 0) AS burst_s
FROM (FROM hosts SEMI JOIN chosen USING (run_id))
LEFT JOIN tasks USING (run_id, host)
LEFT JOIN bursts USING (run_id, host);

-- name: sruns_of_jobs
-- Each srun that a script ran. It forks a helper, which is left out. An automatic run keeps no options.
WITH sruns AS (
    FROM processes WHERE run_id IN (SELECT unnest($runs::VARCHAR[])) AND exe LIKE '%/srun'
)
SELECT run_id, epoch_us(started_at) AS began_us, began_us + (1e6 * elapsed_s)::BIGINT AS ended_us,
    if(command LIKE '% digest:%', NULL, command) AS command
FROM sruns
WHERE elapsed_s IS NOT NULL AND NOT EXISTS (
    FROM sruns AS parent WHERE parent.run_id = sruns.run_id AND parent.process_id = sruns.parent_id);
