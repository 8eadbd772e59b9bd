-- name: files
SELECT path, count(DISTINCT rank) AS ranks, sum(reads)::BIGINT AS reads,
    sum(bytes_read)::BIGINT AS bytes_read, sum(writes)::BIGINT AS writes,
    sum(bytes_written)::BIGINT AS bytes_written, sum(syncs + metadata_calls)::BIGINT AS other_calls,
    sum(wall_s) AS wall_s
FROM io
WHERE run_id = $run AND rank IS NOT NULL AND ($rank IS NULL OR rank = $rank)
GROUP BY path
ORDER BY wall_s DESC, path
LIMIT $top;

-- name: unseen_bytes
SELECT greatest(0, sum(read))::BIGINT AS read, greatest(0, sum(written))::BIGINT AS written
FROM (
    SELECT rank, coalesce(bytes_read, 0) + coalesce(brief_bytes_read, 0) AS read,
        coalesce(bytes_written, 0) + coalesce(brief_bytes_written, 0) AS written
    FROM processes WHERE run_id = $run
    UNION ALL
    SELECT rank, -bytes_read, -bytes_written FROM io WHERE run_id = $run
)
WHERE rank = coalesce($rank, rank);
