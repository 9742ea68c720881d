-- The tenths of each region's sales, by size.
SELECT region, decile, min(amount) AS least, sum(amount) AS revenue
FROM (SELECT region, amount, ntile(10) OVER (PARTITION BY region ORDER BY amount) AS decile FROM sales)
GROUP BY ALL ORDER BY ALL
