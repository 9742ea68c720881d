WITH result AS (SELECT id, price, family, rate FROM facts JOIN kinds USING (kind))
SELECT count(*), max(id), sum(price * rate), max(family) FROM result
