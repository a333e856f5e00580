"""A first look at an artifact, from which a model can write the right query. A module for each family of formats."""
