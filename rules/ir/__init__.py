"""The intermediate representation that every back end consumes."""
