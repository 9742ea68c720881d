-- Revenue at the list price that held at the time of each sale.
SELECT category, count(*) AS sales, sum(quantity * price) AS listed
FROM sales ASOF JOIN prices ON sales.product = prices.product AND sold_at >= changed_at
GROUP BY ALL ORDER BY ALL
