CREATE INDEX calls_by_id ON raw_calls (process, call_id);
CREATE INDEX kernels_by_call ON raw_kernels (process, call_id);
CREATE INDEX tensor_ends_by_tensor ON raw_tensor_ends (process, tensor);

CREATE VIEW work AS
SELECT 'kernel' AS kind, process, pid, start_ns, end_ns, duration_ns, device, stream, call_id, name, NULL AS bytes
FROM kernels
UNION ALL
SELECT 'memcpy', process, pid, start_ns, end_ns, duration_ns, device, stream, call_id, direction, bytes FROM memcpys
UNION ALL
SELECT 'memset', process, pid, start_ns, end_ns, duration_ns, device, stream, call_id, 'fill', bytes FROM memsets;

CREATE VIEW launches AS
SELECT k.process, k.pid, k.launch, k.name, k.device, k.stream, k.start_ns, k.end_ns, k.duration_ns,
    c.name AS call_name, c.thread, c.start_ns AS call_start_ns, c.duration_ns AS call_duration_ns,
    max(k.start_ns - c.end_ns, 0) AS delay_ns, c.stack
FROM kernels AS k LEFT JOIN calls AS c ON c.process = k.process AND c.call_id = k.call_id;

CREATE VIEW kernel_summary AS
SELECT name, count(*) AS calls, sum(duration_ns) AS total_ns, avg(duration_ns) AS mean_ns,
    min(duration_ns) AS min_ns, max(duration_ns) AS max_ns,
    100.0 * sum(duration_ns) / sum(sum(duration_ns)) OVER () AS percent
FROM kernels GROUP BY name ORDER BY total_ns DESC, name;

CREATE VIEW call_summary AS
SELECT name, count(*) AS calls, sum(duration_ns) AS total_ns, avg(duration_ns) AS mean_ns,
    min(duration_ns) AS min_ns, max(duration_ns) AS max_ns,
    100.0 * sum(duration_ns) / sum(sum(duration_ns)) OVER () AS percent
FROM calls GROUP BY name ORDER BY total_ns DESC, name;

CREATE VIEW copy_summary AS
SELECT direction, from_memory, to_memory, count(*) AS copies, sum(bytes) AS bytes, sum(duration_ns) AS total_ns,
    1e9 * sum(bytes) / sum(duration_ns) AS bytes_per_second
FROM memcpys GROUP BY direction, from_memory, to_memory ORDER BY total_ns DESC;

CREATE VIEW gaps AS
SELECT device, busy_until AS start_ns, start_ns AS end_ns, start_ns - busy_until AS duration_ns, name AS next_name
FROM (
    SELECT device, start_ns, name, max(end_ns) OVER (
        PARTITION BY device ORDER BY start_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS busy_until
    FROM work
)
WHERE start_ns > busy_until;

CREATE VIEW operators AS
SELECT process, pid, start_ns, end_ns, duration_ns, thread, name, detail AS shapes, types, module, forward, sequence, stack
FROM ranges WHERE kind = 'operator';

CREATE VIEW tensors AS
SELECT s.process, s.pid, s.tensor, s.first_ns AS start_ns, e.start_ns AS end_ns, s.thread, s.device, s.address, s.bytes,
    s.dtype, s.shape, s.strides, s.name, s.operator, s.module, s.forward, s.stack, s.is_earlier
FROM (
    SELECT *, min(start_ns) OVER same AS first_ns, max(start_ns) OVER same AS last_ns
    FROM tensor_starts WINDOW same AS (PARTITION BY process, tensor)
) AS s LEFT JOIN tensor_ends AS e ON e.process = s.process AND e.tensor = s.tensor
WHERE s.start_ns = s.last_ns;
