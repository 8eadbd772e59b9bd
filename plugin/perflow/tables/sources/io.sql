CREATE VIEW io AS
SELECT run_id, rank, path, sum(reads)::BIGINT AS reads, sum(writes)::BIGINT AS writes,
    sum(bytes_read)::BIGINT AS bytes_read, sum(bytes_written)::BIGINT AS bytes_written,
    sum(read_s + write_s + sync_s + metadata_s) AS wall_s, sum(syncs)::BIGINT AS syncs,
    sum(opens + closes + seeks + stats + changes)::BIGINT AS metadata_calls,
    sum(metadata_s) AS metadata_s
FROM files
GROUP BY run_id, rank, path;

CREATE VIEW io_sizes AS
SELECT run_id, rank, path, interface,
    CASE WHEN place < len(read_sizes) THEN 1::BIGINT << (2 * place) END AS up_to_bytes,
    sum(read_sizes[place])::BIGINT AS reads, sum(write_sizes[place])::BIGINT AS writes
FROM (SELECT *, generate_subscripts(read_sizes, 1) AS place FROM files)
WHERE read_sizes[place] + write_sizes[place] > 0
GROUP BY ALL;
