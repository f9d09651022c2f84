"""The estimator node: `observations` in, the shape and the planner's topics out."""
