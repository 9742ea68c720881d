SELECT request_id, requested_at, url, response_ms, bytes_sent
FROM hits ORDER BY response_ms DESC, bytes_sent DESC, request_id LIMIT 25
