-- Typical and slow deliveries of each store.
SELECT store, median(delivery_hours) AS typical, quantile_cont(delivery_hours, 0.95) AS slow
FROM sales
GROUP BY ALL ORDER BY ALL
