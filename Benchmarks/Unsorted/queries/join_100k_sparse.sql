WITH result AS (SELECT id, price, country, fee FROM facts JOIN sellers USING (seller))
SELECT count(*), max(id), sum(price * fee), max(country) FROM result
