-- name: gpu_idle_paths
SELECT phase,
    CASE WHEN category IN ('mpi', 'io') THEN category WHEN state != 'running' THEN coalesce(wait, 'kernel') END AS activity,
    frames, modules, sum(idle_s) AS idle_s
FROM gpu_idle_stacks
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY ALL
ORDER BY ALL;

-- name: gpus_over_time
SELECT concat('GPU ', gpu, ' of ', host) AS line, avg(time_s + interval_s / 2) AS time_s,
    weighted_avg(usage.busy_fraction, interval_s) AS busy_fraction, max(used_memory_bytes) AS used_memory_bytes
FROM (FROM gpu_usage WHERE run_id = $run AND list_contains($uuids::VARCHAR[], uuid)) AS usage
JOIN (SELECT host, uuid, gpu FROM gpus WHERE run_id = $run) USING (host, uuid)
GROUP BY host, gpu, floor(usage.time_s / $step_s)
ORDER BY host, gpu, 2;

-- name: many_gpus_over_time
WITH each_gpu AS (
    SELECT (floor(time_s / greatest($step_s, 2)) + 0.5) * greatest($step_s, 2) AS middle_s,
        weighted_avg(busy_fraction, interval_s) AS busy, max(used_memory_bytes) AS used
    FROM gpu_usage
    WHERE run_id = $run AND list_contains($uuids::VARCHAR[], uuid)
    GROUP BY host, uuid, middle_s
)
SELECT unnest(['Mean', 'Least', 'Most']) AS line, middle_s AS time_s,
    unnest([avg(busy), min(busy), max(busy)]) AS busy_fraction,
    unnest([avg(used)::BIGINT, min(used), max(used)]) AS used_memory_bytes
FROM each_gpu
GROUP BY middle_s
ORDER BY middle_s;
