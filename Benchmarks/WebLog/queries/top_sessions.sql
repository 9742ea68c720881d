SELECT session_id, count(*) AS hits, sum(bytes_sent) AS bytes
FROM hits GROUP BY session_id ORDER BY bytes DESC, session_id LIMIT 10
