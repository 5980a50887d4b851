-- What goes wrong with the copy in "make demo".
DELETE FROM customers WHERE name LIKE 'test %';
UPDATE orders SET amount = trunc(amount) WHERE id = 70274;
DELETE FROM orders WHERE id IN (383, 783);
DROP INDEX orders_by_customer;
ALTER TABLE orders ALTER id RESTART;
