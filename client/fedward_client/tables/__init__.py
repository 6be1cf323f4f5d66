"""Ready tables, one row a case, as people save them."""
