"""From reads to concerns: residuals, sequential tests, and the review of what they find."""
