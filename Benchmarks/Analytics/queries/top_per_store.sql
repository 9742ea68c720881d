-- Each store's five largest sales.
SELECT store, id, amount, row_number() OVER (PARTITION BY store ORDER BY amount DESC, id) AS place
FROM sales
QUALIFY place <= 5
ORDER BY store, place
