SELECT country, count(DISTINCT user_id) AS users, sum(bytes_sent) AS bytes, avg(response_ms) AS ms
FROM hits GROUP BY country ORDER BY users DESC, country LIMIT 10
