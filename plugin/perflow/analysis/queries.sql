-- The report's queries. $rank and $thread narrow one where they are not NULL.

-- name: stacks
SELECT frames, modules, sum(cpu_s) AS cpu_s
FROM stacks
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
GROUP BY frames, modules;

-- name: functions
SELECT function, module, category, self_s, total_s
FROM functions
WHERE run_id = $run AND self_s > 0
ORDER BY self_s DESC, function
LIMIT $top;

-- name: functions_of_part
WITH part AS (
    SELECT path_id, any_value(frames) AS frames, any_value(modules) AS modules, sum(cpu_s) AS cpu_s
    FROM stacks
    WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
    GROUP BY path_id
), members AS (
    SELECT DISTINCT path_id, cpu_s, frames[-1] AS leaf, modules[-1] AS leaf_module,
        unnest(frames) AS function, unnest(modules) AS module
    FROM part
)
SELECT function, module, any_value(category),
    sum(cpu_s) FILTER (function = leaf AND module = leaf_module) AS own, sum(cpu_s)
FROM members JOIN (FROM functions WHERE run_id = $run) USING (function, module)
GROUP BY function, module
HAVING own > 0
ORDER BY own DESC, function
LIMIT $top;

-- name: categories
SELECT category, sum(cpu_s) AS cpu_s
FROM stacks
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
GROUP BY category
ORDER BY cpu_s DESC;

-- name: lines
SELECT function, file, line, self_s
FROM lines
WHERE run_id = $run AND line IS NOT NULL
ORDER BY self_s DESC, file, line
LIMIT $top;

-- name: imbalance
-- Ranks that wait for others spin in MPI, so CPU time alone looks even: only `compute` tells.
-- The row without a function is the whole of it. A rank without samples in a function counts as 0.
WITH members AS (
    SELECT rank FROM ranks WHERE run_id = $run AND cpu_s IS NOT NULL
), spent AS (
    SELECT rank, frames[-1] AS function, sum(cpu_s) AS cpu_s
    FROM stacks
    WHERE run_id = $run AND category = 'compute' AND rank IS NOT NULL
        AND ($thread IS NULL OR thread = $thread)
    GROUP BY GROUPING SETS ((rank), (rank, function))
), spread AS (
    SELECT function,
        CASE WHEN count(*) < (SELECT count(*) FROM members) THEN 0 ELSE min(cpu_s) END AS least,
        sum(cpu_s) / (SELECT count(*) FROM members) AS mean,
        max(cpu_s) AS most,
        first(rank ORDER BY cpu_s DESC, rank) AS busiest
    FROM spent
    GROUP BY function
)
FROM spread
WHERE (SELECT count(*) FROM members) > 1
ORDER BY function IS NOT NULL, most - mean DESC, function
LIMIT $top;

-- name: counters
SELECT event, sum(value)::BIGINT,
    CASE
        WHEN count(value) = 0 THEN 'unavailable'
        WHEN bool_or(status = 'scaled') THEN 'scaled'
        ELSE 'counted'
    END,
    count(*) - count(value)
FROM counters
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY event
ORDER BY event;

-- name: function_events
SELECT frames[-1] AS function, modules[-1] AS module, event, sum(value)::BIGINT
FROM path_events JOIN paths USING (run_id, path_id)
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank) AND ($thread IS NULL OR thread = $thread)
    AND list_contains($functions::VARCHAR[], frames[-1])
GROUP BY ALL;

-- name: quality
SELECT
    coalesce(sum(samples) FILTER (status = 'complete'), 0)::BIGINT,
    coalesce(sum(samples) FILTER (status = 'truncated'), 0)::BIGINT,
    coalesce(sum(samples) FILTER (status = 'incomplete'), 0)::BIGINT,
    coalesce(sum(samples) FILTER (status = 'elided'), 0)::BIGINT,
    (SELECT sum(user_s) FROM processes WHERE run_id = $run),
    (SELECT sum(system_s) FROM processes WHERE run_id = $run),
    (SELECT sum(handler_s) FROM processes WHERE run_id = $run),
    (SELECT coalesce(sum(self_s), 0) FROM lines WHERE run_id = $run AND line IS NULL),
    (SELECT coalesce(max(slowdown), 0) FROM processes WHERE run_id = $run),
    (SELECT count(cpu_s) FROM ranks WHERE run_id = $run),
    (SELECT coalesce(list(DISTINCT sampled_event ORDER BY sampled_event), []) FROM threads
        WHERE run_id = $run AND sampled_event IS NOT NULL),
    (SELECT coalesce(list(DISTINCT module ORDER BY module), []) FROM modules
        WHERE run_id = $run AND NOT readable AND self_s > 0 AND module != '[vdso]'),
    (SELECT first(module ORDER BY unsymbolized_s DESC) FROM modules
        WHERE run_id = $run AND unsymbolized_s > 0),
    (SELECT count(heap_mode) > 0 FROM processes WHERE run_id = $run)
FROM stacks
WHERE run_id = $run;

-- name: machine
SELECT
    (SELECT coalesce(list(host ORDER BY host) FILTER (host IS NOT NULL), []) FROM hosts WHERE run_id = $run),
    (SELECT coalesce(list(DISTINCT cpu_model ORDER BY cpu_model), []) FROM hosts
        WHERE run_id = $run AND cpu_model IS NOT NULL),
    (SELECT max(max_rss_bytes) FROM ranks WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)),
    (SELECT max(max_virtual_bytes) FROM processes WHERE run_id = $run AND rank = coalesce($rank, rank)),
    (SELECT coalesce(list(bytes ORDER BY step), []) FROM (
        SELECT step, max(most_resident_bytes) AS bytes
        FROM (
            SELECT most_resident_bytes, floor(19.99 * time_s / greatest(1e-9, max(time_s) OVER ())) AS step
            FROM memory
            WHERE run_id = $run AND process_id = (
                SELECT arg_max(process_id, max_rss_bytes) FROM processes
                WHERE run_id = $run AND rank = coalesce($rank, rank)))
        GROUP BY step));

-- name: parts
SELECT min(rank), max(rank), bool_or(rank = $rank),
    (SELECT max(thread) FROM threads WHERE run_id = $run AND ($rank IS NULL OR rank = $rank))
FROM ranks
WHERE run_id = $run;

-- name: verdict
SELECT elapsed_s,
    coalesce(own.compute_s, whole.compute_s), coalesce(own.mpi_s, whole.mpi_s),
    coalesce(own.spin_s, whole.spin_s), coalesce(own.io_s, whole.io_s),
    coalesce(own.system_s, whole.system_s), coalesce(own.waiting_for_cpu_s, whole.waiting_for_cpu_s),
    coalesce(own.blocked_s, whole.blocked_s), coalesce(own.unexplained_s, whole.unexplained_s),
    unused_cores, load_balance, communication_efficiency, parallel_efficiency
FROM verdicts AS whole
LEFT JOIN (FROM rank_verdicts WHERE run_id = $run AND rank = $rank) AS own USING (run_id)
WHERE run_id = $run;

-- name: findings
SELECT kind, message, cost_s, evidence, next_step, ranks, function
FROM findings
WHERE run_id = $run AND ($rank IS NULL OR ranks = [] OR list_contains(ranks, $rank))
ORDER BY cost_s DESC, kind;

-- name: mpi_calls
WITH by_rank AS (
    SELECT call, rank, sum(calls) AS calls, sum(bytes) AS bytes, sum(wall_s) AS wall_s,
        count(operation) > 0 AS moves_data, sum(unfinished) AS unfinished
    FROM mpi_operations
    WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
    GROUP BY call, rank
)
SELECT call, sum(calls)::BIGINT, if(bool_or(moves_data), sum(bytes), NULL)::BIGINT,
    sum(wall_s) AS total,
    total / (SELECT greatest(1, count(*)) FROM ranks WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)),
    max(wall_s), first(rank ORDER BY wall_s DESC), sum(unfinished)::BIGINT
FROM by_rank
GROUP BY call
ORDER BY total DESC, call;

-- name: mpi_tree
-- A row for each call, for each of its peers, and for each of their tags.
SELECT call, peer, mpi_tag, 2 - bit_count(grouping(peer, mpi_tag)) AS depth,
    bool_or(operation = 'collective'), count(operation) > 0, bool_or(transfers > calls),
    sum(calls)::BIGINT, sum(wall_s), min(least_s), max(most_s), sum(squared_s),
    sum(transfers)::BIGINT, sum(bytes)::BIGINT, min(least_bytes), max(most_bytes), sum(squared_bytes)
FROM mpi_operations
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY GROUPING SETS ((call), (call, peer), (call, peer, mpi_tag))
HAVING depth = 0 OR (peer IS NOT NULL AND (depth = 1 OR mpi_tag IS NOT NULL))
ORDER BY call, peer NULLS FIRST, mpi_tag NULLS FIRST;

-- name: mpi_merged
SELECT coalesce(sum(transfers) FILTER (peer IS NOT NULL AND mpi_tag IS NULL), 0)::BIGINT,
    coalesce(sum(transfers) FILTER (peer IS NULL), 0)::BIGINT
FROM mpi_operations
WHERE run_id = $run AND operation IN ('send', 'receive') AND ($rank IS NULL OR rank = $rank);

-- name: mpi_sizes
SELECT up_to_bytes,
    coalesce(sum(transfers) FILTER (operation = 'send'), 0)::BIGINT,
    coalesce(sum(transfers) FILTER (operation = 'collective'), 0)::BIGINT,
    coalesce(sum(transfers) FILTER (operation = 'one_sided'), 0)::BIGINT,
    coalesce(sum(transfers) FILTER (operation IN ('read', 'write')), 0)::BIGINT
FROM mpi_sizes
WHERE run_id = $run AND operation != 'receive' AND ($rank IS NULL OR rank = $rank)
GROUP BY up_to_bytes
ORDER BY up_to_bytes NULLS LAST;

-- name: mpi_matrix
SELECT sender, receiver, coalesce(messages, messages_received), coalesce(bytes, bytes_received)
FROM messages
WHERE run_id = $run AND ($rank IS NULL OR $rank IN (sender, receiver))
ORDER BY sender, receiver;

-- name: waits
SELECT call, kind, culprit, sum(wall_s) AS total, list(DISTINCT rank ORDER BY rank)
FROM waits
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY call, kind, culprit
ORDER BY total DESC, call, culprit
LIMIT $top;

-- name: wait_causes
-- By the program's own innermost function, which says more than the memcpy that it calls.
SELECT culprit,
    [frame[1] FOR frame IN list_zip(frames, modules) IF NOT list_contains($system::VARCHAR[], frame[2])][-1]
        AS own,
    sum(wall_s) AS total
FROM wait_causes
WHERE run_id = $run AND list_contains($culprits::INTEGER[], culprit)
GROUP BY culprit, own
ORDER BY total DESC, culprit
LIMIT $top;

-- name: parallel_regions
SELECT any_value(function), any_value(file), any_value(line), max(calls), max(threads),
    avg(wall_s) AS wall, sum(work_s), sum(barrier_s), sum(lock_s), avg(imbalance_s)
FROM parallel_regions
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY region_id
ORDER BY sum(wall_s) DESC
LIMIT $top;

-- name: files
SELECT path, count(DISTINCT rank), sum(reads)::BIGINT, sum(bytes_read)::BIGINT, sum(writes)::BIGINT,
    sum(bytes_written)::BIGINT, sum(syncs + metadata_calls)::BIGINT, sum(wall_s) AS total
FROM io
WHERE run_id = $run AND rank IS NOT NULL AND ($rank IS NULL OR rank = $rank)
GROUP BY path
ORDER BY total DESC, path
LIMIT $top;

-- name: site_runs
WITH recent AS (FROM runs WHERE epoch(stored_at) > epoch(now()) - $days * 86400),
    used AS (FROM processes SEMI JOIN recent USING (run_id))
SELECT count(*), count(*) FILTER (automatic), count(DISTINCT user_name),
    coalesce(sum(elapsed_s * cpus_allocated) FILTER (NOT only_launched), 0) / 3600,
    coalesce(sum(samples), 0)::BIGINT, coalesce(sum(lost_samples), 0)::BIGINT,
    coalesce(sum(lost_processes), 0)::BIGINT, count(*) FILTER (nodes_reported < nodes),
    coalesce(sum(brief_processes), 0)::BIGINT,
    (SELECT coalesce(sum(handler_s), 0) FROM used),
    (SELECT coalesce(sum(user_s + system_s), 0) FROM used)
FROM recent;

-- name: site_omissions
SELECT reason, count(*)
FROM (SELECT unnest(omissions) AS reason FROM runs WHERE epoch(stored_at) > epoch(now()) - $days * 86400)
GROUP BY reason
ORDER BY 2 DESC, 1;

-- name: node_bytes
SELECT coalesce(sum(node_bytes), 0)::BIGINT FROM runs WHERE user_name = $user AND epoch(stored_at) > $since;

-- name: rank_parts
SELECT rank, coalesce(ranks.elapsed_s, 0) - parts.mpi_s - spin_s, compute_s, parts.mpi_s, spin_s, io_s,
    parts.system_s, parts.waiting_for_cpu_s, blocked_s
FROM (FROM rank_verdicts WHERE run_id = $run) AS parts
JOIN (FROM ranks WHERE run_id = $run) AS ranks USING (rank)
WHERE cores IS NOT NULL
ORDER BY rank;

-- name: wall_by_path
-- Threads that ran in the same step of the timeline share it.
WITH shared AS (
    SELECT path_id, samples,
        cpu_s * least(1, width_s / sum(cpu_s) OVER (PARTITION BY rank, time_s)) AS wall_s
    FROM path_times
    WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank) AND cpu_s > 0
), summed AS (
    SELECT path_id, sum(wall_s) AS wall_s, sum(samples)::BIGINT AS samples FROM shared GROUP BY path_id
)
SELECT frames, modules, wall_s, samples
FROM summed JOIN (FROM paths WHERE run_id = $run AND category = 'compute') USING (path_id);

-- name: cpu_by_path
SELECT frames, modules, sum(cpu_s), sum(samples)::BIGINT FROM stacks WHERE run_id = $run GROUP BY ALL;

-- name: wall_by_call
SELECT call, sum(wall_s)
FROM mpi_operations
WHERE run_id = $run AND list_contains($ranks::INTEGER[], rank)
GROUP BY call
HAVING sum(wall_s) > 0;

-- name: circumstances
WITH chosen AS (FROM runs WHERE list_contains($runs::VARCHAR[], run_id)),
    machines AS (FROM hosts WHERE list_contains($runs::VARCHAR[], run_id)),
    loaded AS (FROM modules WHERE list_contains($runs::VARCHAR[], run_id) AND module != '[vdso]'),
    variables AS (SELECT unnest(environment) AS entry FROM chosen),
    facts (kind, name, value) AS (
        SELECT 'build', module, coalesce(build_id, 'no build id') FROM loaded
        UNION SELECT 'library', module, path FROM loaded
        UNION SELECT 'environment', split_part(entry, '=', 1), entry[strpos(entry, '=') + 1:] FROM variables
        UNION SELECT 'binding', 'CPUs of rank 0', cpu_binding FROM ranks
            WHERE list_contains($runs::VARCHAR[], run_id) AND rank = 0
        UNION SELECT 'machine', name, value FROM (
            UNPIVOT (SELECT host AS nodes, cpu_model, kernel, microcode, governor, huge_pages FROM machines)
            ON COLUMNS(*) INTO NAME name VALUE value)
        UNION SELECT 'run', name, value FROM (
            UNPIVOT (
                SELECT app, ranks::VARCHAR AS ranks, threads::VARCHAR AS threads,
                    cpus_allocated::VARCHAR AS cpus_allocated, array_to_string(arguments, ' ') AS arguments,
                    arguments_digest(arguments) AS digest,
                    partition, state, sampled_event, requested_hz::VARCHAR AS requested_hz
                FROM chosen)
            ON COLUMNS(*) INTO NAME name VALUE value)
    )
FROM facts
WHERE value IS NOT NULL;

-- name: history
SELECT run_id, started_at, elapsed_s, job_id, tag, ranks, threads, arguments, arguments_digest(arguments)
FROM runs
WHERE app = $app AND user_name = $user AND coalesce(state = 'COMPLETED', kind = 'import') AND elapsed_s > 0 AND NOT only_launched
ORDER BY started_at, run_id;

-- name: apps
SELECT app FROM runs
WHERE user_name = $user AND coalesce(state = 'COMPLETED', kind = 'import') AND elapsed_s > 0 AND app IS NOT NULL AND NOT only_launched
GROUP BY app ORDER BY max(started_at) DESC LIMIT 20;

-- name: use_of_cores
SELECT (SELECT sum(cores)::INTEGER FROM rank_verdicts WHERE run_id = $run),
    (SELECT sum(useful_s * cores) FROM rank_verdicts WHERE run_id = $run),
    any_value(load_balance), any_value(communication_efficiency), any_value(parallel_efficiency)
FROM verdicts
WHERE run_id = $run;

-- name: coverage
SELECT count(*), count(DISTINCT user_name),
    coalesce(sum(elapsed_s * cpus_allocated) FILTER (NOT only_launched), 0) / 3600
FROM runs
WHERE kind != 'shared' AND epoch(started_at) > epoch(now()) - $days * 86400;

-- name: modules_in_use
SELECT DISTINCT module
FROM (FROM functions WHERE list_contains($runs::VARCHAR[], run_id)) JOIN runs USING (run_id)
WHERE total_s > greatest(0.02, cpu_s / 100);

-- name: slower_series
-- Comparable runs, oldest first, of the setups that may have become slower.
SELECT user_name, app, ranks, coalesce(max(cpus_allocated), ranks), list(run_id ORDER BY back DESC),
    list(epoch(started_at) ORDER BY back DESC), list(elapsed_s ORDER BY back DESC)
FROM (
    SELECT user_name, app, ranks, threads, arguments_digest(arguments) AS digest, cpus_allocated, run_id,
        started_at, elapsed_s,
        row_number() OVER (
            PARTITION BY user_name, app, ranks, threads, digest ORDER BY started_at DESC, run_id) AS back
    FROM runs
    WHERE state = 'COMPLETED' AND NOT only_launched AND elapsed_s > 0 AND app IS NOT NULL
    QUALIFY back <= $newest
)
GROUP BY user_name, app, ranks, threads, digest
HAVING count(*) >= 4 AND epoch(max(started_at)) > epoch(now()) - $days * 86400
    AND max(elapsed_s) FILTER (back <= 3) >= (1 + $percent / 100) * min(elapsed_s);

-- name: endings
SELECT coalesce(state, 'UNKNOWN'), count(*), coalesce(sum(elapsed_s * cpus_allocated), 0) / 3600
FROM runs
WHERE NOT only_launched AND kind != 'shared' AND epoch(started_at) > epoch(now()) - $days * 86400
GROUP BY state
ORDER BY 3 DESC, 1;
