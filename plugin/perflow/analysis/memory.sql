-- The queries of `perflow memory` and `perflow regions`. `rank = coalesce($rank, rank)` takes the one
-- rank or all, and leaves out launchers.

-- name: memory_summary
SELECT max(heap_mode) AS heap_mode, max(access_kind) AS access_kind,
    coalesce(sum(lost_accesses), 0)::BIGINT AS lost_accesses,
    max(max_rss_bytes) AS resident_bytes, arg_max(rank, max_rss_bytes) AS resident_rank,
    max(max_virtual_bytes) AS virtual_bytes,
    max(heap_peak_bytes) AS heap_bytes, arg_max(rank, heap_peak_bytes) AS heap_rank,
    arg_max(heap_peak_s, heap_peak_bytes) AS heap_at_s,
    max(grown_bytes) AS grown_bytes, arg_max(rank, grown_bytes) AS grown_rank,
    arg_max(grown_from_s, grown_bytes) AS grown_from_s,
    coalesce(bool_or(ending IS DISTINCT FROM 'exit' AND ending IS DISTINCT FROM 'exec'
        AND heap_mode IN ('sampled', 'exact')), false) AS has_unended
FROM processes
WHERE run_id = $run AND rank = coalesce($rank, rank);

-- name: binned_memory
-- A process keeps its size from one reading to the next, and a rank has the sum of its processes.
WITH readings AS (
    SELECT rank, process_id, floor(time_s / $width)::INTEGER AS place,
        max(most_resident_bytes) AS most, arg_max(resident_bytes, time_s) AS latest,
        max(most_heap_bytes) AS most_heap, arg_max(heap_bytes, time_s) AS latest_heap
    FROM memory
    WHERE run_id = $run AND rank = coalesce($rank, rank)
    GROUP BY ALL
), held AS (
    SELECT *, unnest(range(place, next_place)) AS at_place
    FROM (
        SELECT *, lead(place, 1, place + 1) OVER (PARTITION BY process_id ORDER BY place) AS next_place
        FROM readings)
), by_rank AS (
    SELECT rank, at_place, sum(if(at_place = place, most, latest))::BIGINT AS bytes,
        sum(if(at_place = place, most_heap, latest_heap))::BIGINT AS heap
    FROM held
    GROUP BY ALL
)
SELECT (at_place + 0.5) * $width AS time_s, min(bytes) AS least, median(bytes) AS median,
    max(bytes) AS most, arg_max(rank, bytes) AS most_at_rank, max(heap) AS heap
FROM by_rank
GROUP BY at_place
ORDER BY at_place;

-- name: owners
SELECT owner, sum(allocated_bytes)::BIGINT AS allocated_bytes, sum(peak_bytes)::BIGINT AS peak_bytes,
    sum(leaked_bytes)::BIGINT AS leaked_bytes
FROM heap_sites
WHERE run_id = $run AND rank = coalesce($rank, rank)
GROUP BY owner
ORDER BY owner != 'program', owner;

-- name: sites
-- What MPI and the runtimes never free is theirs to keep, and is only in `owners`.
SELECT * EXCLUDE (weight)
FROM (
    SELECT arg_max(frames, (allocated_bytes, frames)) AS frames, function, file, line, kind, owner,
        count(DISTINCT rank) AS ranks, sum(allocations)::BIGINT AS allocations, sum(allocated_bytes)::BIGINT AS allocated_bytes,
        sum(peak_bytes)::BIGINT AS peak_bytes, sum(leaked_bytes)::BIGINT AS leaked_bytes,
        sum(leaked_blocks)::BIGINT AS leaked_blocks, sum(brief_allocations)::BIGINT AS brief_allocations,
        sum(bytes_read)::BIGINT AS bytes_read, sum(bytes_written)::BIGINT AS bytes_written,
        sum(growth_bytes_per_s) AS growth_bytes_per_s,
        sum(CASE $order
            WHEN 'peak_bytes' THEN peak_bytes
            WHEN 'leaked_bytes' THEN if(owner = 'program', leaked_bytes, 0)
            WHEN 'growth' THEN growth_bytes_per_s
            ELSE if(brief_allocations >= 10, brief_allocations, 0)
        END) AS weight
    FROM heap_sites
    WHERE run_id = $run AND rank = coalesce($rank, rank)
    GROUP BY nearest_callers(frames, function), function, file, line, kind, owner)
WHERE weight > 0
QUALIFY weight >= max(weight) OVER () / 1000
ORDER BY weight DESC, function, line
LIMIT $top;

-- name: snapshots
SELECT snapshot, name, min(time_s) AS time_s, count(DISTINCT rank) AS ranks, sum(bytes)::BIGINT AS bytes
FROM heap_shares
WHERE run_id = $run AND rank = coalesce($rank, rank)
GROUP BY snapshot, name
ORDER BY snapshot, name;

-- name: holders
WITH shares AS (FROM heap_snapshots WHERE run_id = $run AND rank = coalesce($rank, rank)), chosen AS (
    SELECT process_id,
        coalesce(max(snapshot) FILTER (name = $first), max(snapshot) FILTER (snapshot::VARCHAR = $first)) AS a,
        coalesce(max(snapshot) FILTER (name = $second), max(snapshot) FILTER (snapshot::VARCHAR = $second)) AS b
    FROM shares
    GROUP BY process_id
)
SELECT * RENAME (after_bytes AS bytes)
FROM (
    SELECT arg_max(frames, (bytes, frames)) AS frames, function, file, line, kind, owner,
        coalesce(sum(bytes) FILTER (snapshot = a), 0)::BIGINT AS before_bytes,
        coalesce(sum(bytes) FILTER (snapshot = b), 0)::BIGINT AS after_bytes
    FROM shares JOIN chosen USING (process_id)
    WHERE frames IS NOT NULL AND b IS NOT NULL AND (a IS NOT NULL OR $first IS NULL)
    GROUP BY nearest_callers(frames, function), function, file, line, kind, owner
    HAVING after_bytes != before_bytes)
ORDER BY abs(after_bytes - before_bytes) DESC, function, line
LIMIT $top;

-- name: accessed
SELECT name, count(*) AS samples, sum(period)::BIGINT AS accesses, sum(latency)::BIGINT AS latency,
    sum(period * coalesce(latency, 1)) / sum(sum(period * coalesce(latency, 1))) OVER () AS share,
    mode(level) AS level
FROM (
    SELECT *, CASE
        WHEN NOT $by_line THEN coalesce(variable, '[unknown]')
        WHEN line IS NOT NULL THEN regexp_replace(file, '^.*/', '') || ':' || line
        ELSE function
    END AS name
    FROM memory_accesses
    WHERE run_id = $run AND rank = coalesce($rank, rank))
GROUP BY name
ORDER BY share DESC, name
LIMIT $top;

-- name: sampled_accesses
SELECT count(*) AS samples, coalesce(list(DISTINCT cpu) FILTER (cpu IS NOT NULL), []) AS cpus,
    (SELECT first(topology ORDER BY host) FROM hosts WHERE run_id = $run AND topology IS NOT NULL) AS topology
FROM memory_accesses
WHERE run_id = $run AND rank = coalesce($rank, rank) AND ($thread IS NULL OR thread = $thread);

-- name: accesses
SELECT variable, file, line, coalesce(ip, 0) AS ip,
    coalesce(module = regexp_replace(exe, '^.*/', ''), false) AS is_in_program,
    coalesce(clock, (time_s * 1e9)::BIGINT, 0) AS time_ns, latency, data_source, level, address, cpu
FROM (FROM memory_accesses WHERE run_id = $run) AS own
JOIN (SELECT process_id, exe FROM processes WHERE run_id = $run) USING (process_id)
WHERE rank = coalesce($rank, rank) AND ($thread IS NULL OR thread = $thread)
ORDER BY time_ns;

-- name: valgrind_errors
SELECT kind, message, owner, frames, function, file, line, list(DISTINCT rank ORDER BY rank) AS ranks,
    sum(count)::BIGINT AS count, sum(leaked_bytes + indirect_bytes)::BIGINT AS leaked_bytes,
    sum(leaked_blocks)::BIGINT AS leaked_blocks
FROM valgrind_errors
WHERE run_id = $run AND rank = coalesce($rank, rank)
GROUP BY kind, message, owner, frames, function, file, line
ORDER BY owner != 'program', leaked_bytes DESC NULLS FIRST, count DESC, function, line;

-- name: massif
-- Of the process with the largest heap.
SELECT rank, time, time_unit, heap_bytes, is_peak
FROM massif
WHERE run_id = $run AND rank = coalesce($rank, rank)
QUALIFY process_id = arg_max(process_id, heap_bytes) OVER ()
ORDER BY snapshot;

-- name: callgrind_costs
SELECT function, module, event, sum(calls)::BIGINT AS calls, sum(self_value)::BIGINT AS self_value,
    sum(total_value)::BIGINT AS total_value,
    sum(self_value) / greatest(1, sum(sum(self_value)) OVER ()) AS share
FROM callgrind_costs
WHERE run_id = $run AND rank = coalesce($rank, rank) AND is_first
GROUP BY function, module, event
ORDER BY self_value DESC, function
LIMIT $top;

-- name: region_tree
SELECT path, sum(calls)::BIGINT AS calls, sum(total_wall_s) AS sum_s, sum_s / sum(calls) AS mean_s,
    min(least_s) AS min_s, max(most_s) AS max_s,
    sqrt(greatest(0, sum(squared_s) / sum(calls) - mean_s * mean_s)) AS stddev_s,
    if(sum_s > 0, 100 * (sum(self_wall_s) / sum_s), 100) AS self_percent,
    sum(grown_bytes)::BIGINT AS grown_bytes, sum(unfinished)::BIGINT AS unfinished
FROM region_calls
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY path
ORDER BY sum_s DESC, path;
