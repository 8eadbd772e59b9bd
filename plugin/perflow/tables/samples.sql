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

CREATE VIEW lock_waits AS
SELECT run_id, rank, process_id, thread, frames, wall_s, path_id, modules
FROM path_locks JOIN paths USING (run_id, path_id);

-- A run that was summarized before there was path_walls has it estimated from its timeline, where
-- threads that ran in the same step share that step.
CREATE VIEW wall_stacks AS
WITH older AS NOT MATERIALIZED (
    FROM rank_verdicts WHERE cores IS NOT NULL AND work_s IS NULL
), shared AS (
    SELECT run_id, rank, path_id,
        cpu_s * least(1, width_s / sum(cpu_s) OVER (PARTITION BY run_id, rank, time_s)) AS wall_s
    FROM path_times SEMI JOIN older USING (run_id, rank)
    WHERE cpu_s > 0
), walls AS (
    FROM path_walls
    UNION ALL BY NAME
    SELECT run_id, rank, path_id, 'running' AS state, sum(wall_s) AS wall_s
    FROM shared
    GROUP BY run_id, rank, path_id
    UNION ALL BY NAME
    SELECT run_id, rank, unnest(['system', 'blocked']) AS state, unnest([system_s, blocked_s]) AS wall_s
    FROM older
)
SELECT run_id, rank, frames, state, wait, wall_s, work_s, category, path_id, modules, is_fault, until_s
FROM walls LEFT JOIN paths USING (run_id, path_id)
WHERE wall_s > 0;
