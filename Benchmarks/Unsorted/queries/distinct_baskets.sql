WITH result AS (SELECT count(DISTINCT basket) AS n FROM facts)
SELECT n FROM result
