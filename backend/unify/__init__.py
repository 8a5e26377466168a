"""`salv unify`: its sources on servers, and where a person reviews."""
