-- In which month do customers pass 10,000 in spending?
SELECT month(sold_at) AS month, count(*) AS customers
FROM (
  SELECT sold_at, amount,
    sum(amount) OVER (PARTITION BY customer ORDER BY sold_at ROWS UNBOUNDED PRECEDING) AS spent
  FROM sales)
WHERE spent >= 10000 AND spent - amount < 10000
GROUP BY ALL ORDER BY ALL
