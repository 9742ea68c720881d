-- Purchases of the first quarter that the customer did not repeat in the second.
SELECT category, count(*) AS purchases
FROM (
  SELECT customer, category FROM sales WHERE sold_at < '2024-04-01'
  EXCEPT ALL
  SELECT customer, category FROM sales WHERE sold_at >= '2024-04-01' AND sold_at < '2024-07-01')
GROUP BY ALL ORDER BY ALL
