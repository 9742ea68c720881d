-- Through which channel did each customer buy last?
SELECT channel, count(*) AS customers, sum(amount) AS revenue
FROM (
  SELECT DISTINCT ON (customer) channel, amount FROM sales ORDER BY customer, sold_at DESC)
GROUP BY ALL ORDER BY ALL
