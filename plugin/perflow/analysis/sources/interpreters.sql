-- name: script_lines
SELECT function, module, file, line, language, script_s, native_s, import_s, garbage_s, compile_s,
    system_s, blocked_s
FROM script_lines
WHERE run_id = $run AND function IS NOT NULL
ORDER BY script_s + native_s + import_s + garbage_s + system_s + blocked_s DESC, function, line
LIMIT $top;

-- name: script_time
SELECT sum(script_s) AS script_s, sum(native_s) AS native_s, sum(import_s) AS import_s,
    sum(garbage_s) AS garbage_s, sum(compile_s) AS compile_s, sum(system_s) AS system_s,
    sum(blocked_s) AS blocked_s,
    (SELECT sum(waiting_for_gil_s) FROM threads WHERE run_id = $run) AS gil_s,
    coalesce(sum(script_s + native_s + import_s + garbage_s + compile_s) FILTER (function IS NULL), 0)
        AS outside_s
FROM script_lines
WHERE run_id = $run
HAVING count(function) > 0;

-- name: interpreters
SELECT language, version, bool_and(supported) AS supported, sum(stacks)::BIGINT AS stacks,
    sum(unread)::BIGINT AS unread
FROM interpreters
WHERE run_id = $run AND ($rank IS NULL OR rank = $rank)
GROUP BY language, version
ORDER BY language, version;
