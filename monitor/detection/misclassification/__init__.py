"""The chance that each pass or fail in the window is not the one that a flawless rater would give."""
