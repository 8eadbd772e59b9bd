-- name: off_user_paths
SELECT state, wait, frames, modules, sum(wall_s) / any_value(ranks) AS wall_s
FROM wall_stacks, (SELECT greatest(1, count(*)) AS ranks FROM ranks WHERE run_id = $run AND ($rank IS NULL OR rank = $rank))
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND state != 'running'
    AND (frames IS NOT NULL OR wait IS NOT NULL) AND coalesce(category, '') NOT IN ('mpi', 'gpu')
GROUP BY state, wait, frames, modules
ORDER BY ALL;

-- name: programs
SELECT program, processes, user_s, system_s, peak_memory_bytes, bytes_read, bytes_written
FROM programs
WHERE run_id = $run
ORDER BY user_s + system_s DESC, program
LIMIT $top;

-- name: phases
FROM (SELECT programs, time_s, wall_s, cpu_s FROM phases WHERE run_id = $run ORDER BY wall_s DESC LIMIT $top)
ORDER BY time_s;

-- name: pipeline_stages
SELECT programs AS pipeline, stage, sum(wall_s) AS wall_s, sum(busy_s) AS busy_s,
    sum(wall_s * is_slowest::INTEGER) > sum(wall_s) / 2 AS is_slowest
FROM (FROM pipeline_stages WHERE run_id = $run)
JOIN (SELECT pipeline, list(program ORDER BY stage) AS programs FROM pipeline_stages WHERE run_id = $run GROUP BY ALL)
    USING (pipeline)
GROUP BY programs, stage
QUALIFY dense_rank() OVER (ORDER BY sum(wall_s) DESC, programs) <= $top
ORDER BY sum(wall_s) DESC, programs, stage;
