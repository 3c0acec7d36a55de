-- Changes to a parent that reach its heirs, and heirs that come and go.
-- setup
CREATE TABLE c75_vehicles (id int PRIMARY KEY, name text, gone int);
CREATE TABLE c75_cars (doors int) INHERITS (c75_vehicles);
CREATE TABLE c75_boats (id int NOT NULL, name text, gone int);
INSERT INTO c75_vehicles VALUES (1, 'cart');
INSERT INTO c75_cars VALUES (2, 'coupe', 0, 2);
INSERT INTO c75_boats VALUES (3, 'punt', 33);
-- changes
ALTER TABLE c75_boats INHERIT c75_vehicles;
ALTER TABLE c75_vehicles ADD wheels int DEFAULT 4;
ALTER TABLE c75_vehicles RENAME name TO model;
-- The boats have a column of this name of their own, so they keep it.
ALTER TABLE c75_vehicles DROP gone;
UPDATE c75_vehicles SET wheels = 0 WHERE id = 3;
ALTER TABLE c75_vehicles ADD CONSTRAINT c75_wheeled CHECK (wheels >= 0), ADD CONSTRAINT c75_own CHECK (id < 2) NO INHERIT;
ALTER TABLE ONLY c75_vehicles ALTER wheels SET DEFAULT 2;
CREATE TABLE c75_vans (load int) INHERITS (c75_cars);
INSERT INTO c75_vans (id, model, load) VALUES (4, 'box', 900);
ALTER TABLE c75_vehicles ALTER model SET NOT NULL;
ALTER TABLE c75_cars NO INHERIT c75_vehicles;
ALTER TABLE c75_vehicles ADD colour text DEFAULT 'red';
ALTER TABLE c75_cars DROP doors;
ALTER TABLE c75_vehicles RENAME TO c75_craft;
UPDATE c75_craft SET colour = 'blue' WHERE id = 3;
DELETE FROM c75_cars WHERE id = 2;
