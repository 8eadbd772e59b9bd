-- The queries of `perflow sql --name`. Each has a line that says what it is, and one for each
-- parameter of its own. All may read `recent`: the runs of the last $days days.

-- name: apps
-- The applications that held the most core-hours.
SELECT app, sum(elapsed_s * cpus_allocated) / 3600 AS core_hours, count(*) AS runs,
    count(DISTINCT user_name) AS users,
    weighted_avg(parallel_efficiency, elapsed_s * cpus_allocated) AS parallel_efficiency
FROM recent LEFT JOIN (SELECT run_id, parallel_efficiency FROM verdicts) USING (run_id)
GROUP BY app
ORDER BY core_hours DESC NULLS LAST, app
LIMIT $top;

-- name: functions
-- The functions that used the most CPU time.
SELECT function, module, sum(self_s) / 3600 AS cpu_hours, count(*) AS runs
FROM functions SEMI JOIN recent USING (run_id)
WHERE self_s > 0
GROUP BY function, module
ORDER BY cpu_hours DESC, function
LIMIT $top;

-- name: library
-- Who has each build of a library: the runs that loaded it, and those that ran code in it.
-- $library: the start of its name, or of its build id
, loaded AS MATERIALIZED (
    FROM (FROM modules WHERE starts_with(module, $library) OR starts_with(build_id, lower($library)))
    JOIN (SELECT run_id, user_name, app, started_at FROM recent) USING (run_id)
)
SELECT module, build_id, user_name, app, count(DISTINCT run_id) AS runs_loaded,
    count(DISTINCT run_id) FILTER (is_used) AS runs_used, sum(self_s) / 3600 AS cpu_hours,
    max(started_at) AS last_run_at
FROM loaded LEFT JOIN (
    SELECT DISTINCT run_id, module, true AS is_used FROM functions SEMI JOIN loaded USING (run_id, module)
) USING (run_id, module)
GROUP BY module, build_id, user_name, app
ORDER BY cpu_hours DESC, runs_loaded DESC, module, user_name, app
LIMIT $top;

-- name: wasted
-- The core-hours that each kind of finding cost. Two kinds may cover the same hours.
SELECT user_name, app, findings.kind, sum(cost_s * cpus_allocated) / 3600 AS core_hours,
    count(DISTINCT run_id) AS runs, arg_max(run_id, cost_s * cpus_allocated) AS worst_run
FROM findings JOIN recent USING (run_id)
GROUP BY user_name, app, findings.kind
ORDER BY core_hours DESC NULLS LAST, user_name, app
LIMIT $top;

-- name: wasted-gpus
-- The GPU-hours that were held and idle, and those of GPUs that were never used. Shared ones are left out.
SELECT user_name, app, sum(held_s - busy_s) / 3600 AS idle_gpu_hours, sum(held_s) / 3600 AS gpu_hours,
    coalesce(sum(held_s) FILTER (NOT is_used), 0) / 3600 AS unused_gpu_hours, count(DISTINCT run_id) AS runs,
    arg_max(run_id, held_s - busy_s) AS worst_run
FROM (SELECT * REPLACE (coalesce(busy_s, if(NOT is_used, 0, NULL)) AS busy_s) FROM job_gpus)
JOIN recent USING (run_id)
WHERE busy_s IS NOT NULL AND is_shared IS NOT TRUE
GROUP BY user_name, app
ORDER BY idle_gpu_hours DESC, user_name, app
LIMIT $top;

-- name: slow-nodes
-- Nodes whose ranks need more time for their work than those of their runs' other nodes.
SELECT host, median(useful_s / others_s) AS times_as_long, count(*) AS runs,
    count(DISTINCT app) AS apps
FROM (
    SELECT *, (sum(useful_s) OVER run - useful_s) / (count(*) OVER run - 1) AS others_s
    FROM (
        SELECT run_id, app, host, avg(useful_s) AS useful_s
        FROM rank_verdicts JOIN (SELECT run_id, rank, host FROM ranks) USING (run_id, rank)
        JOIN (SELECT run_id, app FROM recent WHERE nodes > 1) USING (run_id)
        WHERE useful_s > 0
        GROUP BY ALL
    )
    WINDOW run AS (PARTITION BY run_id)
    QUALIFY count(*) OVER run > 1
)
GROUP BY host
HAVING times_as_long > 1.05
ORDER BY times_as_long DESC, host
LIMIT $top;

-- name: regressions
-- Setups whose time has stepped up by 10 % or more, and stayed there.
-- regressions.py fills `slowdowns` from comparable_runs and programs.
SELECT user_name, app, ranks, threads, arguments, before_s, now_s, now_s / before_s AS times_as_long,
    last_run
FROM slowdowns
ORDER BY now_s - before_s DESC, user_name, app
LIMIT $top;
