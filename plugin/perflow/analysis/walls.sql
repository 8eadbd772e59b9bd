-- The queries of wall time. It is kept by rank, so $thread never narrows one.

-- name: wall_paths
SELECT path_id, state, wait, any_value(frames) AS frames, any_value(modules) AS modules,
    coalesce(any_value(category), 'compute') AS category, sum(wall_s) AS wall_s
FROM wall_stacks
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY path_id, state, wait
ORDER BY path_id, state, wait;

-- name: wall_by_row
-- A row is $ranks_per_row ranks, from the rank $first on.
SELECT (rank - $first) // $ranks_per_row AS row, path_id, state, wait, sum(wall_s) AS wall_s
FROM wall_stacks
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY ALL
ORDER BY ALL;
