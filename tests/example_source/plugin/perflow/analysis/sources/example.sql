-- name: cpu_visits
SELECT cpu, sum(samples)::BIGINT AS samples
FROM cpu_visits
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY cpu
ORDER BY samples DESC, cpu
LIMIT $top;
