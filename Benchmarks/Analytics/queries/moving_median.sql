-- Sales of more than ten times the median of the product's last 51.
SELECT category, count(*) AS outliers
FROM (
  SELECT category, amount,
    median(amount) OVER (PARTITION BY product ORDER BY sold_at ROWS 50 PRECEDING) AS typical
  FROM sales)
WHERE amount > 10 * typical
GROUP BY ALL ORDER BY ALL
