-- A missing delivery time is taken from the product's sale before.
SELECT category, avg(filled) AS hours
FROM (
  SELECT category,
    last_value(delivery_hours IGNORE NULLS) OVER (PARTITION BY product ORDER BY id) AS filled
  FROM sales)
GROUP BY ALL ORDER BY ALL
