# Your own books, cleaned and without duplicates. See docs/own-text.md.
defaults:
  - text
  - _self_

clean: true
