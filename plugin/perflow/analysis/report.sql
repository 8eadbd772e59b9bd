-- The report's queries. $rank and $thread narrow one where they are not NULL.

-- name: stacks
SELECT frames, modules, sum(cpu_s) AS cpu_s
FROM stacks
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
GROUP BY frames, modules;

-- name: functions
SELECT function, module, category, self_s, total_s
FROM functions
WHERE run_id = $run AND self_s > 0 AND NOT ($named AND starts_with(function, module || '+0x'))
ORDER BY self_s DESC, function
LIMIT $top;

-- name: functions_of_part
WITH part AS (
    SELECT path_id, any_value(frames) AS frames, any_value(modules) AS modules, sum(cpu_s) AS cpu_s
    FROM stacks
    WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
    GROUP BY path_id
), members AS (
    SELECT DISTINCT path_id, cpu_s, frames[-1] AS leaf, modules[-1] AS leaf_module,
        unnest(frames) AS function, unnest(modules) AS module
    FROM part
)
SELECT function, module, any_value(category) AS category,
    sum(cpu_s) FILTER (function = leaf AND module = leaf_module) AS self_s, sum(cpu_s) AS total_s
FROM members JOIN (FROM functions WHERE run_id = $run) USING (function, module)
WHERE NOT ($named AND starts_with(function, module || '+0x'))
GROUP BY function, module
HAVING count(*) FILTER (function = leaf AND module = leaf_module AND cpu_s > 0) > 0
ORDER BY self_s DESC, function
LIMIT $top;

-- name: stripped_code
-- The C library's functions that start a program or a thread are no callers worth naming.
SELECT modules[-1] AS module,
    list_filter(frames, lambda frame, place: NOT starts_with(frame, modules[place] || '+0x')
        AND NOT regexp_full_match(frame, '_start|_*libc_start_(call_)?main(_impl)?|start_thread|_*clone3?'))[-1] AS caller,
    sum(cpu_s) AS self_s
FROM stacks
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
    AND cpu_s > 0 AND starts_with(frames[-1], modules[-1] || '+0x')
GROUP BY ALL
ORDER BY self_s DESC, module, caller;

-- name: unlined_binaries
SELECT module, path, self_s
FROM (SELECT module, sum(self_s) AS self_s FROM lines WHERE run_id = $run AND line IS NULL GROUP BY ALL)
JOIN (SELECT module, min(path) AS path FROM modules WHERE run_id = $run AND readable GROUP BY ALL) USING (module)
WHERE path IS NOT NULL
ORDER BY self_s DESC, module;

-- name: categories
SELECT category, sum(cpu_s) AS cpu_s
FROM stacks
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
GROUP BY category
ORDER BY cpu_s DESC;

-- name: lines
SELECT function, file, line, self_s
FROM lines
WHERE run_id = $run AND line IS NOT NULL
ORDER BY self_s DESC, file, line
LIMIT $top;

-- name: imbalance
-- Ranks that wait for others spin in MPI, so CPU time alone looks even: only `compute` tells.
-- The row without a function is the whole of it. A rank without samples in a function counts as 0.
WITH members AS (
    SELECT rank FROM ranks WHERE run_id = $run AND cpu_s IS NOT NULL
), spent AS (
    SELECT rank, sum(cpu_s) AS cpu_s,
        if(starts_with(frames[-1], modules[-1] || '+0x'), '[stripped] ' || modules[-1], frames[-1]) AS function
    FROM stacks
    WHERE run_id = $run AND category = 'compute' AND rank IS NOT NULL
        AND ($thread IS NULL OR thread = $thread)
    GROUP BY GROUPING SETS ((rank), (rank, function))
), spread AS (
    SELECT function,
        CASE WHEN count(*) < (SELECT count(*) FROM members) THEN 0 ELSE min(cpu_s) END AS least_s,
        sum(cpu_s) / (SELECT count(*) FROM members) AS mean_s,
        max(cpu_s) AS most_s,
        first(rank ORDER BY cpu_s DESC, rank) AS busiest_rank
    FROM spent
    GROUP BY function
)
FROM spread
WHERE (SELECT count(*) FROM members) > 1
ORDER BY function IS NOT NULL, most_s - mean_s DESC, function
LIMIT $top;

-- name: counters
SELECT event, sum(value)::BIGINT AS value,
    CASE
        WHEN count(value) = 0 THEN 'unavailable'
        WHEN bool_or(status = 'scaled') THEN 'scaled'
        ELSE 'counted'
    END AS status,
    count(*) - count(value) AS ranks_without, count(DISTINCT encoding) AS encodings
FROM counters
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY event
ORDER BY event;

-- name: function_events
SELECT frames[-1] AS function, modules[-1] AS module, event, sum(value)::BIGINT AS value
FROM path_events JOIN paths USING (run_id, path_id)
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
    AND list_contains($functions::VARCHAR[], frames[-1])
GROUP BY ALL;

-- name: quality
SELECT
    coalesce(sum(samples) FILTER (status = 'complete'), 0)::BIGINT AS complete_samples,
    coalesce(sum(samples) FILTER (status = 'truncated'), 0)::BIGINT AS truncated_samples,
    coalesce(sum(samples) FILTER (status = 'incomplete'), 0)::BIGINT AS incomplete_samples,
    coalesce(sum(samples) FILTER (status = 'elided'), 0)::BIGINT AS elided_samples,
    (SELECT sum(user_s + coalesce(brief_user_s, 0)) FROM processes WHERE run_id = $run) AS user_s,
    (SELECT sum(system_s + coalesce(brief_system_s, 0)) FROM processes WHERE run_id = $run) AS system_s,
    (SELECT sum(handler_s) FROM processes WHERE run_id = $run) AS handler_s,
    (SELECT coalesce(sum(self_s), 0) FROM lines WHERE run_id = $run AND line IS NULL) AS unlined_s,
    (SELECT coalesce(max(slowdown), 0) FROM processes WHERE run_id = $run) AS slowdown,
    (SELECT count(cpu_s) FROM ranks WHERE run_id = $run) AS ranks_profiled,
    (SELECT coalesce(list(DISTINCT sampled_event ORDER BY sampled_event), []) FROM threads
        WHERE run_id = $run AND sampled_event IS NOT NULL) AS sampled_events,
    (SELECT coalesce(list(DISTINCT module ORDER BY module), []) FROM modules
        WHERE run_id = $run AND NOT readable AND self_s > 0 AND module != '[vdso]') AS unreadable_modules,
    -- What has no symbol and is in no module counts as one, whose name is NULL.
    (SELECT first(module ORDER BY seconds DESC) FROM (
        SELECT module, unsymbolized_s AS seconds FROM modules WHERE run_id = $run
        UNION ALL
        SELECT NULL, self_s FROM functions WHERE run_id = $run AND module = '[unknown]'
    )) AS most_unsymbolized_module,
    (SELECT coalesce(list(DISTINCT rank ORDER BY rank), []) FROM processes
        WHERE run_id = $run AND is_spawned) AS spawned_ranks,
    (SELECT min(max_sample_hz) FROM hosts WHERE run_id = $run) AS max_sample_hz,
    (SELECT count(heap_mode) > 0 FROM processes WHERE run_id = $run) AS has_heap
FROM stacks
WHERE run_id = $run;

-- name: machine
SELECT
    (SELECT coalesce(list(host ORDER BY host) FILTER (host IS NOT NULL), []) FROM hosts WHERE run_id = $run) AS hosts,
    (SELECT coalesce(list(DISTINCT cpu_model ORDER BY cpu_model), []) FROM hosts
        WHERE run_id = $run AND cpu_model IS NOT NULL) AS cpu_models,
    (SELECT max(peak_memory_bytes) FROM hosts
        WHERE run_id = $run AND $rank IS NULL AND observer_cpu_s IS NOT NULL) AS node_memory_bytes,
    (SELECT max(max_rss_bytes) FROM ranks WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)) AS max_rss_bytes,
    (SELECT max(max_virtual_bytes) FROM processes WHERE run_id = $run AND rank = coalesce($rank, rank)) AS max_virtual_bytes,
    (SELECT coalesce(list(bytes ORDER BY step), []) FROM (
        SELECT step, max(most_resident_bytes) AS bytes
        FROM (
            SELECT most_resident_bytes, floor(19.99 * time_s / greatest(1e-9, max(time_s) OVER ())) AS step
            FROM memory
            WHERE run_id = $run AND process_id = (
                SELECT arg_max(process_id, max_rss_bytes) FROM processes
                WHERE run_id = $run AND rank = coalesce($rank, rank)))
        GROUP BY step)) AS resident_over_time;

-- name: rank_and_thread_numbers
SELECT min(rank) AS first_rank, max(rank) AS last_rank, bool_or(rank = $rank) AS has_rank,
    (SELECT max(thread) FROM threads WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)) AS last_thread
FROM ranks
WHERE run_id = $run;

-- name: verdict
SELECT *, (SELECT coalesce(sum(cores), 0)::INTEGER FROM rank_verdicts WHERE run_id = $run) AS busy_cores
FROM verdicts
WHERE run_id = $run;

-- name: rank_verdict
FROM rank_verdicts WHERE run_id = $run AND rank = $rank;

-- name: findings
SELECT kind, message, cost_s, evidence, next_step, ranks, function, gpu_hours
FROM findings
WHERE run_id = $run AND ($rank IS NULL OR ranks = [] OR list_contains(ranks, $rank))
ORDER BY cost_s DESC, kind;

-- name: job_findings
-- The epilogue has the request in lines of its own.
SELECT kind, message, cost_s, evidence, next_step, ranks, function, gpu_hours
FROM findings
WHERE list_contains($runs::VARCHAR[], run_id) AND NOT ends_with(kind, '_request')
ORDER BY cost_s DESC, kind;
