SELECT sum(whole) FROM samples
