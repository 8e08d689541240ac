"""Finds drifting, biased and inattentive raters while scoring is still going on."""
