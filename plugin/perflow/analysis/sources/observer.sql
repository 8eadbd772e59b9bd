-- name: off_user_paths
SELECT state, wait, frames, modules, sum(wall_s) / any_value(ranks) AS wall_s
FROM wall_stacks, (SELECT greatest(1, count(*)) AS ranks FROM ranks WHERE run_id = $run AND ($rank IS NULL OR rank = $rank))
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND state != 'running'
    AND (frames IS NOT NULL OR wait IS NOT NULL) AND category IS DISTINCT FROM 'mpi'
GROUP BY state, wait, frames, modules
ORDER BY ALL;

-- name: programs
SELECT program, processes, user_s, system_s, peak_memory_bytes, bytes_read, bytes_written
FROM programs
WHERE run_id = $run
ORDER BY user_s + system_s DESC, program
LIMIT $top;
