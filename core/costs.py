"""What a person's actions cost, in seconds, as measured for Muntaner Whitley's thesis (2023)."""

DRAW_S = 34.5
REMOVE_S = 8.0

# A box that is right this often saves as much drawing as it causes removing.
BREAK_EVEN_PROBABILITY = REMOVE_S / (REMOVE_S + DRAW_S)
