-- A pgbench script. It deletes an order for each that it places, so the shop does not grow.
\set product random(1, 1000)
\set quantity random(1, 5)
BEGIN;
UPDATE products SET sold = sold + :quantity WHERE id = :product;
INSERT INTO orders (product, quantity) VALUES (:product, :quantity) RETURNING id AS placed \gset
UPDATE orders SET shipped = true WHERE id = :placed - 100;
DELETE FROM orders WHERE id = :placed - 20000;
COMMIT;
