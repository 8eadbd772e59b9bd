-- The two callers that a site is shown with. Paths that differ only beyond them are one row there.
CREATE MACRO nearest_callers(frames, name) AS
list_reverse(frames)[list_position(list_reverse(frames), name) + 1:][:2];

CREATE VIEW heap AS
SELECT run_id, rank, frames, sum(allocated_bytes)::BIGINT AS allocated_bytes,
    sum(peak_bytes)::BIGINT AS peak_bytes, sum(leaked_bytes)::BIGINT AS leaked_bytes,
    sum(allocations)::BIGINT AS allocations, sum(leaked_blocks)::BIGINT AS leaked_blocks, function, owner, kind
FROM heap_sites
GROUP BY run_id, rank, frames, function, owner, kind;

CREATE VIEW heap_snapshots AS
SELECT run_id, shares.rank, process_id, snapshot, name, time_s, frames, function, file, line, owner, kind, bytes
FROM heap_shares AS shares LEFT JOIN heap_sites USING (run_id, process_id, site_id);
