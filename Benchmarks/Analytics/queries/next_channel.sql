-- Where does a customer buy next?
SELECT channel, following, count(*) AS moves
FROM (
  SELECT channel, lead(channel) OVER (PARTITION BY customer ORDER BY sold_at) AS following
  FROM sales)
GROUP BY ALL ORDER BY ALL
