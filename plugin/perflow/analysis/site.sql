-- The queries of `perflow site status` and `perflow digest`.

-- name: hold_runs
-- In place of the view, so that thousands of files are opened once for all of the status.
CREATE TEMP TABLE runs AS
SELECT run_id, user_name, stored_at, elapsed_s, cpus_allocated, only_launched, automatic, samples, lost_samples,
    lost_processes, brief_processes, nodes, nodes_reported, omissions, node_bytes
FROM runs;

-- name: site_runs
WITH recent AS (FROM runs WHERE epoch(stored_at) > epoch(now()) - $days * 86400),
    used AS (FROM processes SEMI JOIN recent USING (run_id))
SELECT count(*) AS runs, count(*) FILTER (automatic) AS automatic, count(DISTINCT user_name) AS users,
    coalesce(sum(elapsed_s * cpus_allocated) FILTER (NOT only_launched), 0) / 3600 AS core_hours,
    coalesce(sum(samples), 0)::BIGINT AS samples, coalesce(sum(lost_samples), 0)::BIGINT AS lost_samples,
    coalesce(sum(lost_processes), 0)::BIGINT AS lost_processes,
    count(*) FILTER (nodes_reported < nodes) AS missing_nodes,
    coalesce(sum(brief_processes), 0)::BIGINT AS brief_processes,
    (SELECT coalesce(sum(handler_s), 0) FROM used) AS handler_s,
    (SELECT coalesce(sum(observer_cpu_s), 0) FROM hosts SEMI JOIN recent USING (run_id)) AS observer_s,
    (SELECT coalesce(sum(user_s + system_s), 0) FROM used) AS cpu_s
FROM recent;

-- name: site_omissions
SELECT reason, count(*) AS runs
FROM (SELECT unnest(omissions) AS reason FROM runs WHERE epoch(stored_at) > epoch(now()) - $days * 86400)
GROUP BY reason
ORDER BY 2 DESC, 1;

-- name: site_waste
-- Two kinds may cover the same hours.
SELECT findings.kind, user_name, sum(cost_s * cpus_allocated) / 3600 AS core_hours
FROM findings JOIN runs USING (run_id)
WHERE epoch(stored_at) > epoch(now()) - $days * 86400 AND cost_s * cpus_allocated > 0
GROUP BY ALL
ORDER BY core_hours DESC, findings.kind, user_name;

-- name: node_bytes
-- Of each user's runs that were stored since their node files last expired.
SELECT user_name, coalesce(sum(node_bytes), 0)::BIGINT AS bytes
FROM runs JOIN (
    SELECT user_name, max(since) AS since
    FROM (SELECT unnest(json_transform($users, '[{"user_name": "VARCHAR", "since": "DOUBLE"}]'), max_depth := 2))
    GROUP BY user_name
) USING (user_name)
WHERE epoch(stored_at) > since
GROUP BY user_name;

-- name: coverage
SELECT count(*) AS runs, count(DISTINCT user_name) AS users,
    coalesce(sum(elapsed_s * cpus_allocated) FILTER (NOT only_launched), 0) / 3600 AS core_hours
FROM runs
WHERE kind != 'shared' AND epoch(started_at) > epoch(now()) - $days * 86400;

-- name: endings
SELECT coalesce(state, 'UNKNOWN') AS state, count(*) AS runs,
    coalesce(sum(elapsed_s * cpus_allocated), 0) / 3600 AS core_hours
FROM runs
WHERE NOT only_launched AND kind != 'shared' AND epoch(started_at) > epoch(now()) - $days * 86400
GROUP BY state
ORDER BY 3 DESC, 1;
