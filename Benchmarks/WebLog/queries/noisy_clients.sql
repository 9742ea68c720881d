SELECT client_ip, method, count(*) AS hits, max(response_ms) AS slowest
FROM hits WHERE status IN (403, 404) GROUP BY client_ip, method
ORDER BY hits DESC, client_ip, method LIMIT 10
