-- The queries of `perflow diff` and `perflow history`, and of the scan for regressions.

-- name: rank_parts
SELECT parts.*, coalesce(ranks.elapsed_s, 0) - parts.mpi_s - spin_s AS busy_s
FROM (FROM rank_verdicts WHERE run_id = $run) AS parts
JOIN (FROM ranks WHERE run_id = $run) AS ranks USING (rank)
WHERE cores IS NOT NULL
ORDER BY rank;

-- name: wall_by_path
WITH walls AS (
    SELECT path_id, any_value(frames) AS frames, any_value(modules) AS modules, sum(wall_s) AS wall_s
    FROM wall_stacks
    WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank) AND state = 'running'
        AND category = 'compute'
    GROUP BY path_id
), counts AS (
    SELECT path_id, sum(samples)::BIGINT AS samples
    FROM path_samples
    WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank)
    GROUP BY path_id
)
SELECT frames, modules, wall_s, samples FROM walls JOIN counts USING (path_id) ORDER BY path_id;

-- name: wall_by_place
-- A file call's time outside user mode is in the part io only if those calls were timed.
SELECT CASE
        WHEN category = 'gpu' THEN 'gpu'
        WHEN state = 'running' OR (category = 'io' AND io_recorded AND coalesce(wait, 'file') = 'file') THEN 'io'
        ELSE state
    END AS part,
    frames, modules, sum(wall_s) AS wall_s
FROM wall_stacks, (SELECT io_recorded FROM runs WHERE run_id = $run)
WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank)
    AND (category IN ('io', 'gpu') OR (category = 'compute' AND state != 'running'))
GROUP BY ALL
ORDER BY ALL;

-- name: cpu_by_path
SELECT frames, modules, sum(cpu_s) AS wall_s, sum(samples)::BIGINT AS samples
FROM stacks
WHERE run_id = $run
GROUP BY ALL;

-- name: wall_by_call
SELECT call, sum(wall_s) AS wall_s
FROM mpi_operations
WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank)
GROUP BY call
HAVING sum(wall_s) > 0;

-- name: circumstances
WITH chosen AS (FROM runs WHERE list_contains($runs::VARCHAR[], run_id)),
    machines AS (FROM hosts WHERE list_contains($runs::VARCHAR[], run_id)),
    loaded AS (FROM modules WHERE list_contains($runs::VARCHAR[], run_id) AND module != '[vdso]'),
    variables AS (SELECT unnest(environment) AS entry FROM chosen),
    facts (kind, name, value) AS (
        SELECT 'build', module, coalesce(build_id, 'no build id') FROM loaded
        UNION SELECT 'library', module, path FROM loaded
        UNION SELECT 'environment', split_part(entry, '=', 1), entry[strpos(entry, '=') + 1:] FROM variables
        UNION SELECT 'binding', 'CPUs of rank 0', cpu_binding FROM ranks
            WHERE list_contains($runs::VARCHAR[], run_id) AND rank = 0
        UNION SELECT 'gpu', 'model', model FROM gpus WHERE list_contains($runs::VARCHAR[], run_id)
        UNION SELECT 'gpu', 'GPUs', count(*)::VARCHAR FROM gpus WHERE list_contains($runs::VARCHAR[], run_id) GROUP BY run_id
        UNION SELECT 'encoding', event, encoding FROM counters WHERE list_contains($runs::VARCHAR[], run_id)
        UNION SELECT 'machine', name, value FROM (
            UNPIVOT (SELECT host AS nodes, cpu_model, kernel, microcode, governor, huge_pages FROM machines)
            ON COLUMNS(*) INTO NAME name VALUE value)
        UNION SELECT 'run', name, value FROM (
            UNPIVOT (
                SELECT app, ranks::VARCHAR AS ranks, threads::VARCHAR AS threads,
                    cpus_allocated::VARCHAR AS cpus_allocated, array_to_string(arguments, ' ') AS arguments,
                    arguments_digest(arguments) AS digest,
                    partition, state, method, sampled_event, requested_hz::VARCHAR AS requested_hz
                FROM chosen)
            ON COLUMNS(*) INTO NAME name VALUE value)
    )
FROM facts
WHERE value IS NOT NULL;

-- name: gpu_use
SELECT avg(busy_fraction) AS busy, avg(throttled_fraction) AS throttled
FROM gpus
WHERE list_contains($runs::VARCHAR[], run_id);

-- name: history
SELECT run_id, started_at, elapsed_s, job_id, tag, ranks, threads, arguments, digest AS arguments_digest,
    gpu_busy_fraction, setup
FROM comparable_runs
LEFT JOIN (SELECT run_id, avg(busy_fraction) AS gpu_busy_fraction FROM gpus GROUP BY run_id) USING (run_id)
WHERE app = $app AND user_name = $user
ORDER BY started_at, run_id;

-- name: apps
SELECT app FROM comparable_runs WHERE user_name = $user GROUP BY app ORDER BY max(started_at) DESC LIMIT 20;

-- name: use_of_cores
SELECT (SELECT sum(cores)::INTEGER FROM rank_verdicts WHERE run_id = $run) AS cores,
    (SELECT sum(useful_s * cores) FROM rank_verdicts WHERE run_id = $run) AS useful_s,
    any_value(load_balance) AS load_balance,
    any_value(communication_efficiency) AS communication_efficiency,
    any_value(parallel_efficiency) AS parallel_efficiency
FROM verdicts
WHERE run_id = $run;

-- name: modules_in_use
SELECT DISTINCT module
FROM (FROM functions WHERE list_contains($runs::VARCHAR[], run_id)) JOIN runs USING (run_id)
WHERE total_s > greatest(0.02, cpu_s / 100);

-- name: slower_series
-- Comparable runs, oldest first, of the setups that may have become slower.
SELECT user_name, app, ranks, threads, arg_min(arguments, back) AS arguments,
    coalesce(max(cpus_allocated), ranks) AS cores, list(run_id ORDER BY back DESC) AS run_ids,
    list(epoch(started_at) ORDER BY back DESC) AS started, list(elapsed_s ORDER BY back DESC) AS times_s
FROM (
    SELECT *, row_number() OVER (PARTITION BY setup ORDER BY started_at DESC, run_id DESC) AS back
    FROM comparable_runs
    QUALIFY back <= $newest
)
GROUP BY setup, user_name, app, ranks, threads
-- A level takes two runs, and the new one must have begun lately.
HAVING count(*) >= 4 AND count(*) FILTER (epoch(started_at) > epoch(now()) - $days * 86400) >= 2
    AND max(elapsed_s) FILTER (back <= 3) >= (1 + $percent / 100) * min(elapsed_s);

-- name: slowdowns
CREATE OR REPLACE TEMP TABLE slowdowns AS
SELECT unnest(json_transform($rows, '[{"user_name": "VARCHAR", "app": "VARCHAR", "ranks": "INTEGER",
    "threads": "INTEGER", "arguments": ["VARCHAR"], "before_s": "DOUBLE", "now_s": "DOUBLE",
    "last_run": "VARCHAR", "last_before": "VARCHAR", "began": "DOUBLE", "runs_since": "INTEGER",
    "core_hours": "DOUBLE"}]'), max_depth := 2);

-- name: volumes
SELECT run_id, sum(bytes_read)::BIGINT AS read, sum(bytes_written)::BIGINT AS written
FROM programs
WHERE run_id IN (SELECT unnest(string_split($runs, ' ')))
GROUP BY run_id;
