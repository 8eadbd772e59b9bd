-- The site's views that are no named query. They read index.sql's tables, and `recent`.

-- name: code
SELECT function, module, sum(self_s) / 3600 AS cpu_hours, sum(runs) AS runs, count(DISTINCT user_name) AS users
FROM code
WHERE period <= $period AND (function IS NULL) = $of_libraries
GROUP BY function, module
ORDER BY cpu_hours DESC, function, module
LIMIT $top;

-- name: code_users
SELECT user_name, app, sum(self_s) / 3600 AS cpu_hours, sum(runs) AS runs,
    arg_max(costliest_run, most_s) AS costliest_run
FROM code
WHERE period <= $period AND function IS NOT DISTINCT FROM $function AND coalesce(module, '') = $module
GROUP BY user_name, app
ORDER BY cpu_hours DESC, user_name, app
LIMIT $top;

-- name: waste
-- Two findings of a run may cover the same hours, so only its first counts.
SELECT if($by_account, account, user_name) AS name, sum(unused_cores * core_hours) AS idle_hours,
    sum(cost_s * cpus_allocated) / 3600 AS finding_hours, sum(core_hours) AS held_hours, count(*) AS runs,
    arg_max(run_id, unused_cores * core_hours) AS worst_run
FROM recent
LEFT JOIN (SELECT run_id, unused_cores FROM verdicts) USING (run_id)
LEFT JOIN (SELECT run_id, max(cost_s) AS cost_s FROM findings GROUP BY run_id) USING (run_id)
GROUP BY name
ORDER BY idle_hours DESC NULLS LAST, name
LIMIT $top;

-- name: regressions
FROM slowdowns
WHERE began > epoch(now()) - $days * 86400
ORDER BY core_hours DESC, user_name, app
LIMIT $top;
