WITH result AS (SELECT id, quantity, age FROM facts LEFT JOIN buyers USING (buyer_name))
SELECT count(*), max(id), sum(quantity * age) FROM result
