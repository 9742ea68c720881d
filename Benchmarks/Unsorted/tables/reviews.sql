-- A prime step takes the ids in another order.
SELECT sparse(i * 1000003 % total, 1) AS id, pick(i, 30, 5)::INTEGER AS stars, uniform(i, 31) AS tone
FROM numbers WHERE pick(i, 32, 10) > 0
