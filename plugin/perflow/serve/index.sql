-- What the server keeps in memory of each user's runs. Each query reads the store's views, and its
-- rows go to the table of its name. Those that are named as the store's serve its named queries.
-- `owner` is the user once more, under a name that those queries do not use.

-- name: runs
SELECT run_id, user_name AS owner, user_name, runs.kind, app, left(command, 1000) AS command, tag, job_name, account, job_id,
    started_at, runs.elapsed_s, nodes, cpus_allocated, only_launched, state,
    coalesce(array_job_id || '_' || array_task_id, het_job_id || '+' || het_job_offset, job_id::VARCHAR)
        || coalesce('.' || step_id, '') AS step,
    coalesce(array_job_id, het_job_id, job_id)::VARCHAR AS whole_job,
    runs.elapsed_s * cpus_allocated / 3600 AS core_hours, 1 - unused_cores AS cpu_use,
    -- As in the report, it applies only to a run that kept several cores busy.
    if(busy_cores > 1 AND blocked_s < $asleep * verdicts.elapsed_s, parallel_efficiency, NULL) AS efficiency,
    finding
FROM runs
LEFT JOIN verdicts USING (run_id)
LEFT JOIN (SELECT run_id, sum(cores) AS busy_cores FROM rank_verdicts GROUP BY run_id) USING (run_id)
LEFT JOIN (
    SELECT run_id, first(message ORDER BY cost_s DESC, kind) AS finding FROM findings GROUP BY run_id
) USING (run_id);

-- name: findings
SELECT run_id, user_name AS owner, findings.kind, cost_s FROM findings JOIN runs USING (run_id);

-- The rest are for the site's views.

-- name: verdicts
SELECT run_id, user_name AS owner, parallel_efficiency, unused_cores FROM verdicts JOIN runs USING (run_id);

-- name: job_gpus
SELECT job_gpus.*, user_name AS owner FROM job_gpus JOIN runs USING (run_id);

-- name: ranks
-- One rank stands for all those of its node.
SELECT run_id, user_name AS owner, min(rank) AS rank, host, avg(useful_s) FILTER (useful_s > 0) AS useful_s
FROM ranks LEFT JOIN rank_verdicts USING (run_id, rank) JOIN runs USING (run_id)
GROUP BY run_id, user_name, host;

-- name: code
-- A function's time, or with none, a whole library's. `period` is the shortest that has its runs.
WITH recent AS (
    SELECT run_id, user_name, app,
        list_min([days FOR days IN $periods::INTEGER[] IF epoch(started_at) > $midnight - days * 86400]) AS period
    FROM runs
    WHERE NOT only_launched AND kind != 'shared' AND period IS NOT NULL
)
SELECT user_name AS owner, user_name, app, period, function, module, sum(self_s) AS self_s, count(*) AS runs,
    max(self_s) AS most_s, arg_max(run_id, self_s) AS costliest_run
FROM (
    SELECT run_id, function, module, self_s FROM functions
    UNION ALL
    SELECT run_id, NULL, module, sum(self_s) FROM modules GROUP BY run_id, module
) JOIN recent USING (run_id)
WHERE self_s > 0
GROUP BY user_name, app, period, function, module;

-- name: slowdowns
SELECT user_name AS owner, * FROM temp.slowdowns;
