-- Deliveries that take three times as long as the store's last 100.
SELECT region, count(*) AS late, avg(usual) AS usual
FROM (
  SELECT region, delivery_hours,
    avg(delivery_hours) OVER (PARTITION BY store ORDER BY sold_at ROWS 99 PRECEDING) AS usual
  FROM sales)
WHERE delivery_hours > 3 * usual
GROUP BY ALL ORDER BY ALL
