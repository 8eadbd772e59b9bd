-- name: parallel_regions
SELECT any_value(function) AS function, any_value(file) AS file, any_value(line) AS line,
    max(calls) AS calls, max(threads) AS threads,
    avg(wall_s) AS wall_s, sum(work_s) AS work_s, sum(barrier_s) AS barrier_s, sum(lock_s) AS lock_s,
    avg(imbalance_s) AS imbalance_s
FROM parallel_regions
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY region_id
ORDER BY sum(parallel_regions.wall_s) DESC
LIMIT $top;
