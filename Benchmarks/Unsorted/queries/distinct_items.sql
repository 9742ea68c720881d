WITH result AS (SELECT kind, count(DISTINCT item) AS n FROM facts GROUP BY kind)
SELECT count(*), max(n) FROM result
