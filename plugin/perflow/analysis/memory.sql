-- The queries of `perflow memory` and `perflow regions`. `rank = coalesce($rank, rank)` takes the one
-- rank or all, and leaves out launchers.

-- name: memory_summary
SELECT max(heap_mode), max(access_kind), coalesce(sum(lost_accesses), 0)::BIGINT,
    max(max_rss_bytes), arg_max(rank, max_rss_bytes), max(max_virtual_bytes),
    max(heap_peak_bytes), arg_max(rank, heap_peak_bytes), arg_max(heap_peak_s, heap_peak_bytes),
    max(grown_bytes), arg_max(rank, grown_bytes), arg_max(grown_from_s, grown_bytes),
    coalesce(bool_or(ending IS DISTINCT FROM 'exit' AND ending IS DISTINCT FROM 'exec'
        AND heap_mode IN ('sampled', 'exact')), false)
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
SELECT (at_place + 0.5) * $width, min(bytes), median(bytes), max(bytes), arg_max(rank, bytes), max(heap)
FROM by_rank
GROUP BY at_place
ORDER BY at_place;

-- name: owners
SELECT owner, sum(allocated_bytes)::BIGINT, sum(peak_bytes)::BIGINT, sum(leaked_bytes)::BIGINT
FROM heap_sites
WHERE run_id = $run AND rank = coalesce($rank, rank)
GROUP BY owner
ORDER BY owner != 'program', owner;

-- name: sites
-- What MPI and the runtimes never free is theirs to keep, and is only in `owners`.
SELECT * EXCLUDE (weight)
FROM (
    SELECT frames, function, file, line, kind, owner, count(DISTINCT rank), sum(allocations)::BIGINT,
        sum(allocated_bytes)::BIGINT, sum(peak_bytes)::BIGINT, sum(leaked_bytes)::BIGINT,
        sum(leaked_blocks)::BIGINT, sum(growth_bytes_per_s), sum(brief_allocations)::BIGINT,
        sum(bytes_read)::BIGINT, sum(bytes_written)::BIGINT,
        sum(CASE $order
            WHEN 'peak_bytes' THEN peak_bytes
            WHEN 'leaked_bytes' THEN if(owner = 'program', leaked_bytes, 0)
            WHEN 'growth' THEN growth_bytes_per_s
            ELSE if(brief_allocations >= 10, brief_allocations, 0)
        END) AS weight
    FROM heap_sites
    WHERE run_id = $run AND rank = coalesce($rank, rank)
    GROUP BY frames, function, file, line, kind, owner)
WHERE weight > 0
QUALIFY weight >= max(weight) OVER () / 1000
ORDER BY weight DESC, function, line
LIMIT $top;

-- name: snapshots
SELECT snapshot, name, min(time_s), count(DISTINCT rank), sum(bytes)::BIGINT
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
SELECT frames, function, file, line, kind, owner,
    coalesce(sum(bytes) FILTER (snapshot = a), 0)::BIGINT AS before,
    coalesce(sum(bytes) FILTER (snapshot = b), 0)::BIGINT AS after
FROM shares JOIN chosen USING (process_id)
WHERE frames IS NOT NULL AND b IS NOT NULL AND (a IS NOT NULL OR $first IS NULL)
GROUP BY frames, function, file, line, kind, owner
HAVING after != before
ORDER BY abs(after - before) DESC, function, line
LIMIT $top;

-- name: accessed
SELECT name, count(*), sum(period)::BIGINT, sum(latency)::BIGINT,
    sum(period * coalesce(latency, 1)) / sum(sum(period * coalesce(latency, 1))) OVER () AS share, mode(level)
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
SELECT count(*), coalesce(list(DISTINCT cpu) FILTER (cpu IS NOT NULL), []),
    (SELECT first(topology ORDER BY host) FROM hosts WHERE run_id = $run AND topology IS NOT NULL)
FROM memory_accesses
WHERE run_id = $run AND rank = coalesce($rank, rank) AND ($thread IS NULL OR thread = $thread);

-- name: accesses
SELECT variable, file, line, coalesce(ip, 0), coalesce(module = regexp_replace(exe, '^.*/', ''), false),
    coalesce(clock, (time_s * 1e9)::BIGINT, 0) AS time_ns, latency, data_source, level, address, cpu
FROM (FROM memory_accesses WHERE run_id = $run) AS own
JOIN (SELECT process_id, exe FROM processes WHERE run_id = $run) USING (process_id)
WHERE rank = coalesce($rank, rank) AND ($thread IS NULL OR thread = $thread)
ORDER BY time_ns;

-- name: valgrind_errors
SELECT kind, message, owner, frames, function, file, line, list(DISTINCT rank ORDER BY rank),
    sum(count)::BIGINT, sum(leaked_bytes + indirect_bytes)::BIGINT, sum(leaked_blocks)::BIGINT
FROM valgrind_errors
WHERE run_id = $run AND rank = coalesce($rank, rank)
GROUP BY kind, message, owner, frames, function, file, line
ORDER BY owner != 'program', 10 DESC NULLS FIRST, 9 DESC, function, line;

-- name: massif
-- Of the process with the largest heap.
SELECT rank, time, time_unit, heap_bytes, is_peak
FROM massif
WHERE run_id = $run AND rank = coalesce($rank, rank)
QUALIFY process_id = arg_max(process_id, heap_bytes) OVER ()
ORDER BY snapshot;

-- name: callgrind_costs
SELECT function, module, event, sum(calls)::BIGINT, sum(self_value)::BIGINT AS own, sum(total_value)::BIGINT,
    sum(self_value) / greatest(1, sum(sum(self_value)) OVER ())
FROM callgrind_costs
WHERE run_id = $run AND rank = coalesce($rank, rank) AND is_first
GROUP BY function, module, event
ORDER BY own DESC, function
LIMIT $top;

-- name: region_tree
SELECT path, sum(calls)::BIGINT, sum(total_wall_s) AS total, total / sum(calls) AS mean, min(least_s), max(most_s),
    sqrt(greatest(0, sum(squared_s) / sum(calls) - mean * mean)),
    if(total > 0, 100 * (sum(self_wall_s) / total), 100), sum(grown_bytes)::BIGINT, sum(unfinished)::BIGINT
FROM region_calls
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY path
ORDER BY total DESC, path;
