"""Long tables of entities and periods, and the features that a forecast draws from them."""
