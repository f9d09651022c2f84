"""Files of nodes and cells, as the tools that write them leave them."""
