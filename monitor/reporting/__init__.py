"""The figures of the daily report and the scorecard, whatever shows them."""
