"""Keeping a solver's answers true despite its tolerances: scaling, repair and second opinions."""
