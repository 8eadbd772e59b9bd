-- The queries of exports and pages. $rank and $thread narrow one where they are not NULL.

-- name: paths
SELECT path_id, frames, modules, category FROM paths WHERE run_id = $run ORDER BY path_id;

-- name: costs
WITH parts AS (
    SELECT path_id, rank, thread, samples, cpu_s, NULL AS event, NULL AS value
    FROM path_samples WHERE run_id = $run
    UNION ALL
    SELECT path_id, rank, thread, 0, 0, event, value FROM path_events WHERE run_id = $run
), by_event AS (
    SELECT path_id, if($apart, rank, NULL) AS own_rank, if($apart, thread, NULL) AS own_thread, event,
        sum(samples) AS samples, sum(cpu_s) AS cpu_s, sum(value)::BIGINT AS value
    FROM parts
    WHERE ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
    GROUP BY 1, 2, 3, 4
), summed AS (
    SELECT path_id, own_rank, own_thread, sum(samples)::BIGINT AS samples,
        round(1e6 * sum(cpu_s))::BIGINT AS cpu_us, list(event) AS names, list(value) AS counts
    FROM by_event
    GROUP BY 1, 2, 3
)
SELECT path_id, own_rank AS rank, own_thread AS thread, samples, cpu_us,
    [coalesce(counts[list_position(names, wanted)], 0) FOR wanted IN $events::VARCHAR[]] AS events,
    0 AS wall_us
FROM summed
ORDER BY own_rank NULLS LAST, own_thread, path_id;

-- name: all_lines
SELECT function, module, file, line, round(1e6 * self_s)::BIGINT AS self_us
FROM lines
WHERE run_id = $run
ORDER BY self_s DESC, function, file, line;

-- name: count_time_slices
SELECT count(*) AS rows
FROM path_times
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread);

-- name: time_slices
SELECT process_id, rank, thread, time_s, width_s, path_id, cpu_s
FROM path_times
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
ORDER BY process_id, thread, time_s;

-- name: readings
SELECT process_id, rank, time_s, resident_bytes
FROM memory
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
ORDER BY process_id, time_s;

-- name: extent
SELECT min(rank) AS first_rank, max(rank) AS last_rank,
    (SELECT max(width_s) FROM path_times WHERE run_id = $run) AS step_s,
    (SELECT max(time_s) FROM path_times WHERE run_id = $run) AS last_s
FROM ranks
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank);

-- name: path_weights
-- Each path's largest share of any metric.
WITH parts AS (
    SELECT path_id, rank, thread, 'cpu' AS metric, cpu_s AS value FROM path_samples WHERE run_id = $run
    UNION ALL
    SELECT path_id, rank, thread, event, value FROM path_events WHERE run_id = $run
    UNION ALL
    SELECT path_id, culprit, $thread, 'waits', wall_s FROM path_waits
    WHERE run_id = $run AND path_id IS NOT NULL
), shares AS (
    SELECT path_id, sum(value) / sum(sum(value)) OVER (PARTITION BY metric) AS share
    FROM parts
    WHERE ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread) AND value > 0
    GROUP BY path_id, metric
)
SELECT path_id, frames, modules, category, weight
FROM (SELECT path_id, max(share) AS weight FROM shares GROUP BY path_id)
JOIN (FROM paths WHERE run_id = $run) USING (path_id)
ORDER BY path_id;

-- name: cells_in_time
-- The next four read `nodes`, which has the flame graph's node for each path. Row -1 is no rank.
SELECT coalesce((rank - $first) // $ranks_per_row, -1) AS row,
    round(time_s / width_s)::INTEGER AS column, node, sum(cpu_s) AS value
FROM path_times JOIN nodes USING (path_id)
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
GROUP BY 1, 2, 3;

-- name: cells_of_cpu
SELECT coalesce((rank - $first) // $ranks_per_row, -1) AS row, 0 AS column, node, sum(cpu_s) AS value
FROM path_samples JOIN nodes USING (path_id)
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
GROUP BY 1, 2, 3;

-- name: cells_of_event
SELECT coalesce((rank - $first) // $ranks_per_row, -1) AS row, 0 AS column, node,
    sum(value)::DOUBLE AS value
FROM path_events JOIN nodes USING (path_id)
WHERE run_id = $run AND event = $event
    AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
GROUP BY 1, 2, 3;

-- name: cells_of_waits
SELECT (culprit - $first) // $ranks_per_row AS row, 0 AS column, node, sum(wall_s) AS value
FROM path_waits JOIN nodes USING (path_id)
WHERE run_id = $run AND ($rank IS NULL OR culprit = $rank) AND $thread IS NULL
GROUP BY 1, 2, 3;

-- name: function_table
-- Those with the most time of their own, and those with the most below them.
WITH part AS (
    SELECT path_id, sum(cpu_s) AS cpu_s
    FROM path_samples
    WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
    GROUP BY path_id
), frames AS (
    SELECT path_id, cpu_s, unnest(frames) AS function, unnest(modules) AS module,
        unnest(list_prepend(NULL, frames[:-2])) AS caller,
        len(frames) - generate_subscripts(frames, 1) AS height
    FROM part JOIN (FROM paths WHERE run_id = $run) USING (path_id)
), innermost AS (
    -- So that recursion counts once.
    SELECT function, module, any_value(cpu_s) AS cpu_s, min(height) = 0 AS is_leaf,
        first(caller ORDER BY height) AS caller
    FROM frames
    WHERE module IS NOT NULL
    GROUP BY path_id, function, module
), by_caller AS (
    SELECT function, module, caller, sum(if(is_leaf, cpu_s, 0)) AS self_s, sum(cpu_s) AS total_s
    FROM innermost
    GROUP BY ALL
), summed AS (
    SELECT function, module, sum(self_s) AS self_s, sum(total_s) AS total_s,
        coalesce(list((caller, total_s) ORDER BY total_s DESC, caller) FILTER (caller IS NOT NULL), [])[:$few]
            AS callers
    FROM by_caller
    GROUP BY function, module
)
FROM summed
QUALIFY row_number() OVER (ORDER BY self_s DESC, function) <= $top
    OR row_number() OVER (ORDER BY total_s DESC, function) <= $top // 4
ORDER BY self_s DESC, total_s DESC, function;

-- name: lines_by_function
SELECT function, module, file, line, self_s
FROM lines
WHERE run_id = $run AND line IS NOT NULL
QUALIFY row_number() OVER (PARTITION BY function, module ORDER BY self_s DESC, file, line) <= $few
ORDER BY self_s DESC;

-- name: binned_matrix
SELECT sender // $ranks_per_row AS sender, receiver // $ranks_per_row AS receiver,
    sum(coalesce(messages, messages_received))::BIGINT AS messages,
    sum(coalesce(bytes, bytes_received))::BIGINT AS bytes
FROM messages
WHERE run_id = $run AND ($rank IS NULL OR $rank IN (sender, receiver))
GROUP BY 1, 2
ORDER BY 1, 2;
