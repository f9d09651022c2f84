"""The first pose: from markers, or by a search whose candidates one score ranks."""
