SELECT sum(real) FROM samples
