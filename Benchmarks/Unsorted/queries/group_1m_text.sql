WITH result AS (
  SELECT buyer_name, sum(quantity) AS n, avg(price) AS a FROM facts GROUP BY buyer_name)
SELECT count(*), max(n), max(a) FROM result
