SELECT hour(requested_at) AS hour, count(*) FILTER (user_agent LIKE '%Mobile%') AS mobile,
  avg(screen_width) AS width
FROM hits GROUP BY hour ORDER BY hour
