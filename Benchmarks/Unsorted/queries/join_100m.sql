WITH result AS (SELECT quantity, price, stars, tone FROM facts JOIN reviews USING (id))
SELECT count(*), sum(quantity * stars), sum(price * tone) FROM result
