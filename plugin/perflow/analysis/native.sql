-- For --native. A run that has native_frames gets these rows in place of its folded ones.

-- name: unfolded_paths
CREATE TEMP TABLE unfolded_paths AS
WITH RECURSIVE tree AS (
    FROM native_frames WHERE list_contains($runs::VARCHAR[], run_id)
), down AS (
    SELECT run_id, frame_id, [function] AS frames, [module] AS modules, category
    FROM tree
    WHERE parent_id = 0
    UNION ALL
    SELECT run_id, tree.frame_id, list_append(frames, function), list_append(modules, module),
        tree.category
    FROM down JOIN tree USING (run_id)
    WHERE tree.parent_id = down.frame_id AND tree.frame_id > tree.parent_id
)
SELECT run_id, row_number() OVER (ORDER BY run_id, frame_id, status)::INTEGER AS path_id,
    if(status = 'complete', frames, list_prepend('[' || status || ']', frames)) AS frames,
    if(status = 'complete', modules, list_prepend(NULL, modules)) AS modules,
    category, status, frame_id
FROM down JOIN (SELECT DISTINCT run_id, frame_id, status FROM native_samples) USING (run_id, frame_id);

-- name: unfolded_samples
CREATE TEMP TABLE unfolded_path_samples AS
SELECT run_id, rank, process_id, thread, path_id, samples, cpu_s
FROM native_samples JOIN unfolded_paths USING (run_id, frame_id, status);

-- name: unfolded_functions
CREATE TEMP TABLE unfolded_functions AS
WITH members AS (
    SELECT DISTINCT run_id, path_id, cpu_s, category, frames[-1] AS leaf, modules[-1] AS leaf_module,
        unnest(frames) AS function, unnest(modules) AS module
    FROM unfolded_paths
    JOIN (SELECT run_id, path_id, sum(cpu_s) AS cpu_s FROM unfolded_path_samples GROUP BY ALL)
        USING (run_id, path_id)
)
SELECT run_id, function, module, coalesce(any_value(functions.category), mode(members.category)) AS category,
    sum(if(function = leaf AND module = leaf_module, cpu_s, 0)) AS self_s, sum(cpu_s) AS total_s,
    coalesce(any_value(language), 'native') AS language
FROM members LEFT JOIN functions USING (run_id, function, module)
WHERE module IS NOT NULL
GROUP BY run_id, function, module;
