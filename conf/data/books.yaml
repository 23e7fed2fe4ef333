# Your own books, cleaned and without duplicates. See docs/own-text.md.
defaults:
  - text
  - _self_

clean: true
english_only: true
cutoff: null  # the first year excluded
own_year: null  # with a cutoff: the year of those books in `path` that show no date
