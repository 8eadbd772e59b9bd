-- A region that is inside itself counts once in the totals.
CREATE VIEW regions AS
SELECT run_id, rank, path[-1] AS name, sum(calls)::BIGINT AS calls, sum(self_wall_s) AS self_wall_s,
    sum(total_wall_s) FILTER (list_position(path, path[-1]) = len(path)) AS total_wall_s,
    sum(self_grown_bytes)::BIGINT AS self_grown_bytes,
    sum(grown_bytes) FILTER (list_position(path, path[-1]) = len(path))::BIGINT AS grown_bytes
FROM region_calls
GROUP BY run_id, rank, path[-1];
