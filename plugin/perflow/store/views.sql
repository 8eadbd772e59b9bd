-- The views that are more than a stored table. Each stored table is a view of its own name.

-- Comparable runs have the same. A run whose arguments were not kept has it as its last argument.
CREATE MACRO arguments_digest(arguments) AS
if(regexp_full_match(coalesce(arguments[-1], ''), 'digest:[0-9a-f]{16}'), arguments[-1],
    'digest:' || sha256(coalesce(array_to_string(arguments, chr(0)), ''))[:16]);

CREATE VIEW stacks AS
SELECT run_id, rank, thread, frames, category, samples, cpu_s, process_id, path_id, modules, status
FROM path_samples JOIN paths USING (run_id, path_id);

CREATE VIEW stack_events AS
SELECT run_id, rank, thread, frames, event, value, process_id, path_id
FROM path_events JOIN paths USING (run_id, path_id);

CREATE VIEW timeline AS
SELECT run_id, rank, thread, time_s, width_s, frames[-1] AS function, frames, category, samples,
    cpu_s, process_id, path_id
FROM path_times JOIN paths USING (run_id, path_id);

-- Slurm reuses job ids, so the time of submission is part of a job's identity. A run that lacks it
-- goes with the run before it. A job holds its cores whether or not a step uses them.
CREATE VIEW jobs AS
WITH steps AS (
    SELECT *,
        epoch(started_at) + elapsed_s AS ended,
        coalesce(submitted_at, max(submitted_at) OVER (
            PARTITION BY cluster, job_id, restart, user_name ORDER BY started_at)) AS submission
    FROM runs
    WHERE job_id IS NOT NULL
)
SELECT cluster, job_id, max(array_job_id) AS array_job_id, max(array_task_id) AS array_task_id,
    restart, user_name, max(account) AS account,
    coalesce(max(job_state), max(state) FILTER (step_id = 'batch'), arg_max(state, ended)) AS state,
    greatest(max(job_elapsed_s), max(ended) - epoch(min(started_at))) AS elapsed_s,
    greatest(max(job_elapsed_s), max(ended) - epoch(min(started_at)))
        * coalesce(max(job_cpus), max(cpus_allocated)) / 3600 AS core_hours,
    submission AS submitted_at, min(started_at) AS started_at, list(run_id ORDER BY started_at) AS run_ids,
    arg_max(time_limit_s, ended) AS time_limit_s, max(job_memory_bytes) AS requested_memory_bytes,
    max(job_energy_j) AS energy_j
FROM steps
GROUP BY cluster, job_id, restart, user_name, submission;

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

CREATE VIEW heap AS
SELECT run_id, rank, frames, sum(allocated_bytes)::BIGINT AS allocated_bytes,
    sum(peak_bytes)::BIGINT AS peak_bytes, sum(leaked_bytes)::BIGINT AS leaked_bytes,
    sum(allocations)::BIGINT AS allocations, sum(leaked_blocks)::BIGINT AS leaked_blocks, function, owner, kind
FROM heap_sites
GROUP BY run_id, rank, frames, function, owner, kind;

CREATE VIEW heap_snapshots AS
SELECT run_id, shares.rank, process_id, snapshot, name, time_s, frames, function, file, line, owner, kind, bytes
FROM heap_shares AS shares LEFT JOIN heap_sites USING (run_id, process_id, site_id);

-- A region that is inside itself counts once in the totals.
CREATE VIEW regions AS
SELECT run_id, rank, path[-1] AS name, sum(calls)::BIGINT AS calls, sum(self_wall_s) AS self_wall_s,
    sum(total_wall_s) FILTER (list_position(path, path[-1]) = len(path)) AS total_wall_s,
    sum(self_grown_bytes)::BIGINT AS self_grown_bytes,
    sum(grown_bytes) FILTER (list_position(path, path[-1]) = len(path))::BIGINT AS grown_bytes
FROM region_calls
GROUP BY run_id, rank, path[-1];
