-- The report's queries. $rank and $thread narrow one where they are not NULL.

-- name: stacks
SELECT frames, modules, sum(cpu_s) AS cpu_s
FROM stacks
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
GROUP BY frames, modules;

-- name: functions
SELECT function, module, category, self_s, total_s
FROM functions
WHERE run_id = $run AND self_s > 0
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
SELECT function, module, any_value(category),
    sum(cpu_s) FILTER (function = leaf AND module = leaf_module) AS own, sum(cpu_s)
FROM members JOIN (FROM functions WHERE run_id = $run) USING (function, module)
GROUP BY function, module
HAVING own > 0
ORDER BY own DESC, function
LIMIT $top;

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
    SELECT rank, frames[-1] AS function, sum(cpu_s) AS cpu_s
    FROM stacks
    WHERE run_id = $run AND category = 'compute' AND rank IS NOT NULL
        AND ($thread IS NULL OR thread = $thread)
    GROUP BY GROUPING SETS ((rank), (rank, function))
), spread AS (
    SELECT function,
        CASE WHEN count(*) < (SELECT count(*) FROM members) THEN 0 ELSE min(cpu_s) END AS least,
        sum(cpu_s) / (SELECT count(*) FROM members) AS mean,
        max(cpu_s) AS most,
        first(rank ORDER BY cpu_s DESC, rank) AS busiest
    FROM spent
    GROUP BY function
)
FROM spread
WHERE (SELECT count(*) FROM members) > 1
ORDER BY function IS NOT NULL, most - mean DESC, function
LIMIT $top;

-- name: counters
SELECT event, sum(value)::BIGINT,
    CASE
        WHEN count(value) = 0 THEN 'unavailable'
        WHEN bool_or(status = 'scaled') THEN 'scaled'
        ELSE 'counted'
    END,
    count(*) - count(value)
FROM counters
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY event
ORDER BY event;

-- name: function_events
SELECT frames[-1] AS function, modules[-1] AS module, event, sum(value)::BIGINT
FROM path_events JOIN paths USING (run_id, path_id)
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
    AND list_contains($functions::VARCHAR[], frames[-1])
GROUP BY ALL;

-- name: quality
SELECT
    coalesce(sum(samples) FILTER (status = 'complete'), 0)::BIGINT,
    coalesce(sum(samples) FILTER (status = 'truncated'), 0)::BIGINT,
    coalesce(sum(samples) FILTER (status = 'incomplete'), 0)::BIGINT,
    coalesce(sum(samples) FILTER (status = 'elided'), 0)::BIGINT,
    (SELECT sum(user_s) FROM processes WHERE run_id = $run),
    (SELECT sum(system_s) FROM processes WHERE run_id = $run),
    (SELECT sum(handler_s) FROM processes WHERE run_id = $run),
    (SELECT coalesce(sum(self_s), 0) FROM lines WHERE run_id = $run AND line IS NULL),
    (SELECT coalesce(max(slowdown), 0) FROM processes WHERE run_id = $run),
    (SELECT count(cpu_s) FROM ranks WHERE run_id = $run),
    (SELECT coalesce(list(DISTINCT sampled_event ORDER BY sampled_event), []) FROM threads
        WHERE run_id = $run AND sampled_event IS NOT NULL),
    (SELECT coalesce(list(DISTINCT module ORDER BY module), []) FROM modules
        WHERE run_id = $run AND NOT readable AND self_s > 0 AND module != '[vdso]'),
    (SELECT first(module ORDER BY unsymbolized_s DESC) FROM modules
        WHERE run_id = $run AND unsymbolized_s > 0)
FROM stacks
WHERE run_id = $run;

-- name: machine
SELECT
    (SELECT coalesce(list(host ORDER BY host) FILTER (host IS NOT NULL), []) FROM hosts WHERE run_id = $run),
    (SELECT coalesce(list(DISTINCT cpu_model ORDER BY cpu_model), []) FROM hosts
        WHERE run_id = $run AND cpu_model IS NOT NULL),
    (SELECT max(max_rss_bytes) FROM ranks WHERE run_id = $run AND ($rank IS NULL OR rank = $rank));

-- name: parts
SELECT min(rank), max(rank), bool_or(rank = $rank),
    (SELECT max(thread) FROM threads WHERE run_id = $run AND ($rank IS NULL OR rank = $rank))
FROM ranks
WHERE run_id = $run;
