-- Revenue by region, store and month, with subtotals.
SELECT region, store, month(sold_at) AS month, count(*) AS sales, sum(amount) AS revenue
FROM sales
GROUP BY ROLLUP (region, store, month)
ORDER BY ALL
