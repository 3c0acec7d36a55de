-- What the source of docker-compose.yml starts with.
CREATE TABLE products (
	id    int PRIMARY KEY,
	name  text NOT NULL,
	price numeric(8, 2) NOT NULL,
	sold  int NOT NULL DEFAULT 0
);
CREATE TABLE orders (
	id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	product   int NOT NULL REFERENCES products,
	quantity  int NOT NULL,
	shipped   boolean NOT NULL DEFAULT false,
	placed_at timestamptz NOT NULL DEFAULT now()
);

INSERT INTO products SELECT n, 'Flour no. ' || n, 1 + n % 1900 / 100.0 FROM generate_series(1, 1000) n;
INSERT INTO orders (product, quantity, shipped) SELECT 1 + n % 1000, 1 + n % 5, true FROM generate_series(1, 20000) n;
