-- One partition: how many of the largest sales make up each 100 million of revenue?
SELECT floor(revenue / 100000000) AS step, count(*) AS sales, min(amount) AS smallest
FROM (SELECT amount, sum(amount) OVER (ORDER BY amount DESC) AS revenue FROM sales)
GROUP BY ALL ORDER BY ALL
