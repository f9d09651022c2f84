"""From a fit to its sigma, its status and its reason."""
