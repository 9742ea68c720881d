SELECT date_trunc('minute', requested_at) AS minute, count(*) AS errors
FROM hits WHERE status >= 500 GROUP BY minute ORDER BY errors DESC, minute LIMIT 10
