WITH result AS (
  SELECT id, quantity, price, till, weight, note FROM facts JOIN baskets USING (basket))
SELECT max(id), sum(quantity * till), sum(price * weight), sum(length(note)) FROM result
