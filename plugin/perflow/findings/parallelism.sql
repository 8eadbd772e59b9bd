-- A rank's work, by thread and call path. Threads share the moments in which they work together, so a
-- path's CPU time over its share of the wall time is how many were at work while it ran.
WITH work AS (
    FROM stacks WHERE run_id = $run AND rank = $rank AND category IN ('compute', 'io') AND cpu_s > 0
), shares AS (
    SELECT path_id, sum(work_s) AS work_s
    FROM wall_stacks WHERE run_id = $run AND rank = $rank AND state = 'running' GROUP BY path_id
)
SELECT frames, modules, cpu_s AS seconds, process_id, thread, program, pool, pipeline,
    greatest(1, sum(cpu_s) OVER (PARTITION BY path_id) / greatest(work_s, 1e-6)) AS at_once
FROM work JOIN shares USING (path_id)
JOIN (SELECT process_id, program, pool, pipeline FROM processes WHERE run_id = $run) USING (process_id)
ORDER BY process_id, thread, path_id
