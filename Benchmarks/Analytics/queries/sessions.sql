-- A gap of more than a day starts a new session. How many sales do sessions have?
WITH gaps AS (
  SELECT customer, sold_at, amount,
    CASE WHEN sold_at <= lag(sold_at) OVER (PARTITION BY customer ORDER BY sold_at) + INTERVAL 1 DAY
      THEN 0 ELSE 1 END AS starts
  FROM sales),
numbered AS (
  SELECT customer, amount,
    sum(starts) OVER (PARTITION BY customer ORDER BY sold_at ROWS UNBOUNDED PRECEDING) AS session
  FROM gaps)
SELECT length, count(*) AS sessions, sum(spent) AS spent
FROM (SELECT count(*) AS length, sum(amount) AS spent FROM numbered GROUP BY customer, session)
GROUP BY ALL ORDER BY ALL LIMIT 50
