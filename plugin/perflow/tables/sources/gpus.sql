CREATE VIEW gpu_idle_stacks AS
SELECT run_id, rank, frames, phase, state, wait, idle_s, category, path_id, modules
FROM path_gpu_idle LEFT JOIN paths USING (run_id, path_id);

-- A script sees its steps' GPUs too, so a job's figure is the larger of the script's and the steps' sum.
CREATE VIEW job_gpus AS
WITH seen AS (
    SELECT host, uuid, model, elapsed_s, busy_fraction, is_shared, is_used, step_id IN ('batch', 'interactive') AS is_script,
        first_value(run_id) OVER (
            PARTITION BY user_name, cluster, job_id, restart, submitted_at, if(job_id IS NULL, run_id, NULL)
            ORDER BY launched_others IS TRUE, elapsed_s DESC, run_id) AS main_run
    FROM gpus JOIN runs USING (run_id)
), sides AS (
    SELECT main_run, host, uuid, any_value(model) AS model, sum(elapsed_s) AS held_s,
        sum(elapsed_s * busy_fraction) AS busy_s, bool_or(is_shared) AS is_shared,
        bool_or(is_used) AS is_used, count(is_used) < count(*) AS is_in_doubt
    FROM seen
    GROUP BY main_run, host, uuid, is_script
)
SELECT main_run AS run_id, host, uuid, any_value(model) AS model, max(held_s) AS held_s, max(busy_s) AS busy_s,
    bool_or(is_shared) AS is_shared, if(bool_or(is_used), true, if(bool_or(is_in_doubt), NULL, false)) AS is_used
FROM sides
GROUP BY main_run, host, uuid;
