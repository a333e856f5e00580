"""How content is shown: as a table, a tree, a document or text. Only a bounded part of it goes into a page."""
