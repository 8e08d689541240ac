"""Sets each read against all else that is known of its response: the queue, predictors, and any other reads."""
