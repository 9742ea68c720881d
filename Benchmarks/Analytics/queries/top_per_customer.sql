-- What do customers' three largest sales add up to?
SELECT place, count(*) AS sales, sum(amount) AS revenue
FROM (
  SELECT amount, rank() OVER (PARTITION BY customer ORDER BY amount DESC) AS place FROM sales)
WHERE place <= 3
GROUP BY ALL ORDER BY ALL
