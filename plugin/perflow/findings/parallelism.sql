-- A rank's work, by call path and then by thread. Threads share the moments in which they work together,
-- so a path's CPU time over its share of the wall time is how many were at work while it ran.
WITH work AS (
    FROM stacks WHERE run_id = $run AND rank = $rank AND category IN ('compute', 'io') AND cpu_s > 0
), shares AS (
    SELECT path_id, sum(work_s) AS work_s
    FROM wall_stacks WHERE run_id = $run AND rank = $rank AND state = 'running' GROUP BY path_id
)
SELECT any_value(frames) AS frames, any_value(modules) AS modules, sum(cpu_s) AS seconds,
    greatest(1, sum(cpu_s) / greatest(any_value(work_s), 1e-6)) AS at_once,
    list((cpu_s, process_id, thread, program, pool, pipeline) ORDER BY process_id, thread) AS threads
FROM work JOIN shares USING (path_id)
JOIN (SELECT process_id, program, pool, pipeline FROM processes WHERE run_id = $run) USING (process_id)
GROUP BY path_id ORDER BY path_id
