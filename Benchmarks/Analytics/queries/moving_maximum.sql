-- Sales that are the largest of their category's last 10,000.
SELECT category, count(*) AS records
FROM (
  SELECT category, amount,
    max(amount) OVER (PARTITION BY category ORDER BY id ROWS 9999 PRECEDING) AS record
  FROM sales)
WHERE amount = record
GROUP BY ALL ORDER BY ALL
