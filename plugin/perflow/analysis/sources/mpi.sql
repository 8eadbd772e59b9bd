-- name: mpi_calls
WITH by_rank AS (
    SELECT call, rank, sum(calls) AS calls, sum(bytes) AS bytes, sum(wall_s) AS rank_s,
        count(operation) > 0 AS moves_data, sum(unfinished) AS unfinished
    FROM mpi_operations
    WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
    GROUP BY call, rank
)
SELECT call, sum(calls)::BIGINT AS calls, if(bool_or(moves_data), sum(bytes), NULL)::BIGINT AS bytes,
    sum(rank_s) AS wall_s,
    wall_s / (SELECT greatest(1, count(*)) FROM ranks WHERE run_id = $run AND ($rank IS NULL OR rank = $rank))
        AS mean_s,
    max(rank_s) AS most_s, first(rank ORDER BY rank_s DESC, rank) AS most_at_rank,
    coalesce(sum(unfinished), 0)::BIGINT AS unfinished
FROM by_rank
GROUP BY call
ORDER BY wall_s DESC, call;

-- name: mpi_tree
-- A row for each call, for each of its peers, and for each of their tags.
SELECT call, peer, mpi_tag AS tag, 2 - bit_count(grouping(peer, mpi_tag)) AS depth,
    bool_or(operation = 'collective') AS has_root, count(operation) > 0 AS moves_data,
    bool_or(transfers > calls) AS moves_several,
    sum(calls)::BIGINT AS calls, sum(wall_s) AS wall_s, min(least_s) AS least_s, max(most_s) AS most_s,
    sum(squared_s) AS squared_s,
    sum(transfers)::BIGINT AS transfers, sum(bytes)::BIGINT AS bytes, min(least_bytes) AS least_bytes,
    max(most_bytes) AS most_bytes, sum(squared_bytes) AS squared_bytes
FROM mpi_operations
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND mpi_operations.calls IS NOT NULL
GROUP BY GROUPING SETS ((call), (call, peer), (call, peer, mpi_tag))
HAVING depth = 0 OR (peer IS NOT NULL AND (depth = 1 OR mpi_tag IS NOT NULL))
ORDER BY call, peer NULLS FIRST, mpi_tag NULLS FIRST;

-- name: mpi_merged
SELECT coalesce(sum(transfers) FILTER (peer IS NOT NULL AND mpi_tag IS NULL), 0)::BIGINT AS without_tag,
    coalesce(sum(transfers) FILTER (peer IS NULL), 0)::BIGINT AS without_peer
FROM mpi_operations
WHERE run_id = $run AND operation IN ('send', 'receive') AND ($rank IS NULL OR rank = $rank);

-- name: mpi_sizes
SELECT up_to_bytes,
    coalesce(sum(transfers) FILTER (operation = 'send'), 0)::BIGINT AS messages,
    coalesce(sum(transfers) FILTER (operation = 'collective'), 0)::BIGINT AS collectives,
    coalesce(sum(transfers) FILTER (operation = 'one_sided'), 0)::BIGINT AS one_sided,
    coalesce(sum(transfers) FILTER (operation IN ('read', 'write')), 0)::BIGINT AS file_accesses
FROM mpi_sizes
WHERE run_id = $run AND operation != 'receive' AND ($rank IS NULL OR rank = $rank)
GROUP BY up_to_bytes
ORDER BY up_to_bytes NULLS LAST;

-- name: mpi_matrix
SELECT sender, receiver, coalesce(messages, messages_received) AS messages,
    coalesce(bytes, bytes_received) AS bytes
FROM messages
WHERE run_id = $run AND ($rank IS NULL OR $rank IN (sender, receiver))
ORDER BY sender, receiver;

-- name: waits
SELECT call, kind, culprit, sum(wall_s) AS wall_s, list(DISTINCT rank ORDER BY rank) AS ranks
FROM waits
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY call, kind, culprit
ORDER BY wall_s DESC, call, culprit
LIMIT $top;

-- name: wait_causes
-- By the program's own innermost function, which says more than the memcpy that it calls.
SELECT culprit,
    coalesce(
        [frame[1] FOR frame IN list_zip(frames, modules) IF regexp_matches(frame[2], $own_script)][-1],
        [frame[1] FOR frame IN list_zip(frames, modules) IF NOT list_contains($system::VARCHAR[], frame[2])][-1]
    ) AS function,
    sum(wall_s) AS wall_s
FROM wait_causes
WHERE run_id = $run AND list_contains($culprits::INTEGER[], culprit)
GROUP BY 1, 2
ORDER BY wall_s DESC, culprit
LIMIT $top;
