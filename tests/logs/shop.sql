CREATE TABLE products (id bigserial PRIMARY KEY, name text, stock integer);
CREATE TABLE orders (id bigserial PRIMARY KEY, product_id bigint REFERENCES products, note text);
CREATE TABLE items (id bigserial PRIMARY KEY, order_id bigint, quantity integer);
CREATE TABLE tokens (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), is_used boolean);
CREATE TABLE notes (about_type text, about_id bigint);
CREATE SEQUENCE invoice_numbers;
CREATE TABLE invoices (id bigint PRIMARY KEY, total integer);
INSERT INTO products (name, stock) VALUES ('book', 1);
INSERT INTO orders (product_id, note) VALUES (1, 'old');
