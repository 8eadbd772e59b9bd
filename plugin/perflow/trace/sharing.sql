-- The uses of a line that contend with another thread's, and how many of their accesses can.
-- `uses` has a row for the loads, or the stores, of one instruction in one thread on one line.
WITH shared AS (
    SELECT * FROM uses
    WINDOW one_line AS (PARTITION BY pid, line)
    QUALIFY min(tid) OVER one_line != max(tid) OVER one_line AND max(is_store) OVER one_line = 1
), conflicts AS (
    SELECT one.pid, one.line, one.tid, one.pc, one.is_store, one.count, one.bytes,
        least(one.count, sum(other.count)) AS contended,
        least(one.count, coalesce(sum(other.count) FILTER (one.bytes & other.bytes != 0), 0))
            AS true_accesses
    FROM shared AS one JOIN shared AS other USING (pid, line)
    WHERE one.tid != other.tid AND (one.is_store = 1 OR other.is_store = 1)
        -- What a thread does before another starts, or after that one has ended, meets nobody.
        AND CASE
            WHEN one.thread_start_us < other.thread_start_us
            THEN one.last_us > other.thread_start_us AND one.first_us < other.thread_end_us
            WHEN one.thread_start_us > other.thread_start_us
            THEN other.last_us > one.thread_start_us AND other.first_us < one.thread_end_us
            ELSE true
        END
    GROUP BY one.pid, one.line, one.tid, one.pc, one.is_store, one.count, one.bytes
), sides AS (
    -- A line moves only as often as its less active side asks: many readers of one write do not.
    SELECT pid, line, sum(contended) - max(contended) AS moves, sum(stores) AS stores
    FROM (
        SELECT pid, line, sum(contended) AS contended, sum(contended * is_store) AS stores
        FROM conflicts GROUP BY pid, line, tid
    )
    GROUP BY ALL
)
SELECT pid, pc, line, tid, is_store, count, bytes,
    true_accesses::UBIGINT, (contended - true_accesses)::UBIGINT
FROM conflicts SEMI JOIN (FROM sides WHERE least(moves, stores) >= $least) USING (pid, line)
ORDER BY ALL
