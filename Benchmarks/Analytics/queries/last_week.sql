-- Each channel's most for one customer within seven days.
SELECT channel, max(spent) AS most, avg(spent) AS mean
FROM (
  SELECT channel,
    sum(amount) OVER (PARTITION BY customer ORDER BY sold_at RANGE INTERVAL 7 DAYS PRECEDING) AS spent
  FROM sales)
GROUP BY ALL ORDER BY ALL
