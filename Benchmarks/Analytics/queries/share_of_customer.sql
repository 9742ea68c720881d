-- Sales that are more than a tenth of all that their customer spent.
SELECT category, count(*) AS sales
FROM (SELECT category, amount, sum(amount) OVER (PARTITION BY customer) AS spent FROM sales)
WHERE amount * 10 > spent
GROUP BY ALL ORDER BY ALL
