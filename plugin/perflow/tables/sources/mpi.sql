CREATE VIEW mpi AS
SELECT run_id, rank, call, peer, mpi_tag, sum(calls)::BIGINT AS calls, sum(bytes)::BIGINT AS bytes,
    sum(wall_s) AS wall_s, sum(transfers)::BIGINT AS transfers
FROM mpi_operations
GROUP BY run_id, rank, call, peer, mpi_tag;

-- Each side counts for itself, so the two can be compared.
CREATE VIEW messages AS
SELECT run_id,
    if(operation = 'send', rank, peer) AS sender,
    if(operation = 'send', peer, rank) AS receiver,
    sum(transfers) FILTER (operation = 'send')::BIGINT AS messages,
    sum(mpi_operations.bytes) FILTER (operation = 'send')::BIGINT AS bytes,
    sum(transfers) FILTER (operation = 'receive')::BIGINT AS messages_received,
    sum(mpi_operations.bytes) FILTER (operation = 'receive')::BIGINT AS bytes_received
FROM mpi_operations
WHERE operation IN ('send', 'receive') AND peer IS NOT NULL AND transfers > 0
GROUP BY ALL;

CREATE VIEW wait_causes AS
SELECT run_id, culprit, frames[-1] AS function, frames, wall_s, path_id, modules
FROM path_waits LEFT JOIN paths USING (run_id, path_id);
