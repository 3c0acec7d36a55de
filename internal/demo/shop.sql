CREATE TYPE order_status AS ENUM ('placed', 'shipped');

CREATE TABLE customers (
	id    int PRIMARY KEY,
	email text NOT NULL UNIQUE,
	spent numeric(12, 2) NOT NULL DEFAULT 0
);
CREATE TABLE products (
	id      int PRIMARY KEY,
	name    text NOT NULL,
	price   numeric(8, 2) NOT NULL CHECK (price > 0),
	sold    int NOT NULL DEFAULT 0,
	details jsonb
);
CREATE TABLE orders (
	id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	customer  int NOT NULL,
	status    order_status NOT NULL DEFAULT 'placed',
	placed_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE order_lines (
	order_id bigint,
	line     int,
	product  int NOT NULL,
	quantity int NOT NULL,
	PRIMARY KEY (order_id, line)
);
-- It has no key, so a change applied twice would show. Each transaction adds exactly one row.
CREATE TABLE journal (
	at    timestamptz NOT NULL DEFAULT now(),
	event text NOT NULL
);

CREATE FUNCTION pick(among int) RETURNS int LANGUAGE sql AS 'SELECT 1 + floor(random() * among)::int';

INSERT INTO customers SELECT n, 'customer' || n || '@example.com' FROM generate_series(1, 20000) n;
INSERT INTO products
SELECT n, (ARRAY['Rye', 'Spelt', 'Wheat', 'Barley'])[pick(4)] || ' flour no. ' || n, pick(2000) / 100.0, 0, jsonb_build_object('kg', pick(25))
FROM generate_series(1, 2000) n;
INSERT INTO orders (customer, placed_at) SELECT pick(20000), now() - n * interval '1 minute' FROM generate_series(:orders, 1, -1) n;
INSERT INTO order_lines SELECT id, line, pick(2000), pick(5) FROM orders, generate_series(1, 2) line;
INSERT INTO journal SELECT placed_at, 'sold' FROM orders;

-- These are quicker to check in bulk, after the rows.
ALTER TABLE orders ADD FOREIGN KEY (customer) REFERENCES customers;
ALTER TABLE order_lines ADD FOREIGN KEY (order_id) REFERENCES orders ON DELETE CASCADE, ADD FOREIGN KEY (product) REFERENCES products;
ANALYZE;

CREATE FUNCTION sell(OUT placed bigint) LANGUAGE plpgsql AS $$
DECLARE
	buyer int := pick(20000);
	item  int := pick(2000);
	units int := pick(5);
	total numeric;
BEGIN
	UPDATE products SET sold = sold + units WHERE id = item RETURNING price * units INTO total;
	UPDATE customers SET spent = spent + total WHERE id = buyer;
	INSERT INTO orders (customer) VALUES (buyer) RETURNING id INTO placed;
	INSERT INTO order_lines VALUES (placed, 1, item, units);
	INSERT INTO journal (event) VALUES ('sold');
END $$;

-- Only the first orders are cancelled, so that a sale that is being timed stays to be seen.
CREATE FUNCTION trade() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	earlier int := pick(:orders);
BEGIN
	CASE pick(10)
	WHEN 1 THEN
		DELETE FROM orders WHERE id = earlier;
		INSERT INTO journal (event) VALUES ('cancelled');
	WHEN 2, 3, 4 THEN
		UPDATE orders SET status = 'shipped' WHERE id = earlier;
		INSERT INTO journal (event) VALUES ('shipped');
	ELSE
		PERFORM sell();
	END CASE;
END $$;
