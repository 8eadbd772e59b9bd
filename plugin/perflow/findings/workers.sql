-- Each script that started others, over the steps of the timeline in which those did its work.
WITH RECURSIVE members AS (
    SELECT process_id, parent_id, rank, process_id IN (SELECT process_id FROM interpreters WHERE run_id = $run) AS is_script
    FROM processes WHERE run_id = $run
), descent AS (
    -- `main` is the outermost script above a process, or the process itself.
    SELECT process_id, rank, if(is_script, process_id, NULL) AS main FROM members WHERE parent_id IS NULL
    UNION ALL
    SELECT members.process_id, members.rank, coalesce(main, if(is_script, members.process_id, NULL))
    FROM descent JOIN members ON parent_id = descent.process_id AND members.process_id > parent_id
), steps AS (
    SELECT main, process_id, thread, time_s, width_s, cpu_s,
        list_contains(frames, '_worker_loop') AND list_contains(modules, 'torch') AS is_loader
    FROM path_times JOIN paths USING (run_id, path_id) JOIN descent USING (process_id)
    WHERE run_id = $run AND main IS NOT NULL AND NOT list_contains(frames, '_find_and_load')
        AND len([m FOR m IN modules IF regexp_matches(m, $own_script)]) > 0
), fed AS (
    SELECT main, time_s, any_value(width_s) AS width_s, bool_or(is_loader) AS is_loader,
        list(DISTINCT process_id) FILTER (process_id != main) AS workers,
        coalesce(sum(cpu_s) FILTER (process_id = main AND thread = 0), 0) AS own_s
    FROM steps
    GROUP BY main, time_s
    HAVING sum(cpu_s) FILTER (process_id != main) >= any_value(width_s) / 4
)
SELECT any_value(rank) AS rank, list_sort(list_distinct(flatten(list(workers)))) AS workers,
    bool_or(is_loader) AS is_loader, sum(width_s) AS wall_s,
    -- Samples leave out the kernel's time.
    sum(own_s) * any_value((user_s + system_s) / greatest(user_s, 1e-3)) AS own_s,
    coalesce(any_value(waiting_for_cpu_s), 0) AS waiting_s
FROM fed JOIN (FROM threads WHERE run_id = $run AND thread = 0) ON process_id = main
GROUP BY main
ORDER BY main;

-- By node, the scripts' processes that have busy threads of BLAS or OpenMP beside their main one.
WITH pooled AS (
    SELECT process_id, count(DISTINCT thread) + 1 AS threads
    FROM stacks
    WHERE run_id = $run AND thread > 0
        AND process_id IN (SELECT process_id FROM interpreters WHERE run_id = $run)
        AND regexp_matches([m FOR m IN modules IF m NOT IN ('libc.so', 'libpthread.so')][1],
            'blas|mkl|blis|lib(gomp|omp|iomp5)')
    GROUP BY process_id
)
SELECT host, count(*) AS processes, sum(pooled.threads)::BIGINT AS threads,
    coalesce(avg(waiting_for_cpu_s), 0) AS waiting_s
FROM pooled
JOIN (SELECT process_id, host FROM processes WHERE run_id = $run) USING (process_id)
JOIN (FROM threads WHERE run_id = $run AND thread = 0) USING (process_id)
GROUP BY host
HAVING count(*) > 1
ORDER BY waiting_s DESC, host;
