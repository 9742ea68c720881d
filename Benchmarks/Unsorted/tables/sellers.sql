-- A tenth of the sellers, buyers, baskets and ids that facts name is missing from their tables.
SELECT sparse(i, 8) AS seller, 'country ' || pick(i, 21, 50) AS country, uniform(i, 22) AS fee
FROM numbers WHERE i < total // 1000 AND pick(i, 23, 10) > 0
