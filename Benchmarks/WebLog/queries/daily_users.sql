SELECT day, count(*) AS hits, count(DISTINCT user_id) AS users FROM hits GROUP BY day ORDER BY day
