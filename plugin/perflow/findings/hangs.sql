-- When the run last made progress. It is the earliest time after which its busiest rank hardly computed,
-- and its nodes hardly moved any bytes, and its GPUs were idle. Each is counted in the seconds for which it would be progress.
WITH run AS (
    SELECT elapsed_s + coalesce(suspended_s, 0) AS end_s FROM runs WHERE run_id = $run
), by_rank AS (
    SELECT time_s + width_s AS until_s, sum(cpu_s) / $computing AS progress_s
    FROM timeline
    WHERE run_id = $run AND category IN ('compute', 'io') AND rank IS NOT NULL
    GROUP BY rank, until_s
), steps AS (
    SELECT until_s, max(progress_s) AS progress_s FROM by_rank GROUP BY until_s
    UNION ALL
    SELECT time_s + interval_s, (bytes_read + bytes_written) / $bytes_per_s FROM node_usage WHERE run_id = $run
    UNION ALL
    SELECT time_s + interval_s, max(busy_fraction * interval_s) / $computing FROM gpu_usage WHERE run_id = $run
    GROUP BY time_s, interval_s
    UNION ALL
    SELECT 0, 0
), later AS (
    SELECT until_s, progress_s,
        coalesce(sum(progress_s) OVER (ORDER BY until_s DESC RANGE UNBOUNDED PRECEDING EXCLUDE GROUP), 0) AS later_s
    FROM steps
)
SELECT least(coalesce(min(until_s) FILTER (later_s <= end_s - until_s), any_value(end_s)), any_value(end_s))::DOUBLE AS time_s
FROM later, run;

-- Where some ranks have waited since then: asleep, or polling in MPI, or spinning.
SELECT rank, category, wait, frames, modules, least(wall_s, until_s - $from_s) AS seconds
FROM wall_stacks
WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank) AND frames IS NOT NULL AND until_s > $from_s
UNION ALL
SELECT rank, category, NULL, frames, modules, sum(cpu_s)
FROM path_times JOIN paths USING (run_id, path_id)
WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank) AND time_s >= $from_s
    AND category IN ('mpi', 'spin', 'gpu')
GROUP BY ALL
ORDER BY ALL;
