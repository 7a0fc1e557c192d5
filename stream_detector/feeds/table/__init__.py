"""Plain tables: records with no entity, whose attributes are the detector's features."""

TABLE = "table"
