SELECT 'buyer ' || i AS buyer_name, pick(i, 24, 80)::INTEGER AS age
FROM numbers WHERE i < total // 100 AND pick(i, 25, 10) > 0
