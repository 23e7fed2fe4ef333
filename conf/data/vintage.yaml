# Five historical archives, and your own books if `path` is set. See docs/corpus.md.
defaults:
  - books
  - _self_

raw: raw  # the download folder, with one folder a source
sources: [gutenberg, blbooks, pleias, oldbailey, ncse]
commercial: false  # true leaves out sources that forbid commercial use (oldbailey)
cutoff: 1930
cutoff_rule: evidence  # or born_before_1875

# A file is fetched from its `url` and checked against its `sha256`, if it has one. `page` is where to get it by hand.
downloads:
  gutenberg:
    - file: pg_catalog.csv
      url: https://www.gutenberg.org/cache/epub/feeds/pg_catalog.csv
    - file: txt-files.tar.zip
      url: https://www.gutenberg.org/cache/epub/feeds/txt-files.tar.zip
  blbooks:
    - file: 1800_1809.tar.gz
      url: https://bl.iro.bl.uk/downloads/91ae15cb-e08f-4abf-8396-e4742d9d4e37?locale=en
      page: &library https://doi.org/10.23636/r7w6-zy15
    - file: 1810_1819.tar.gz
      url: https://bl.iro.bl.uk/downloads/6d1a6e17-f28d-45b9-8f7a-a03cf3a96491?locale=en
      page: *library
    - file: 1820_1829.tar.gz
      url: https://bl.iro.bl.uk/downloads/ec764dbd-1ed4-4fc2-8668-b4df5c8ec451?locale=en
      page: *library
    - file: 1830_1839.tar.gz
      url: https://bl.iro.bl.uk/downloads/eab68022-0418-4df7-a401-78972514ed20?locale=en
      page: *library
    - file: 1840_1849.tar.gz
      url: https://bl.iro.bl.uk/downloads/d16d88b0-aa3f-4dfe-b728-c58d168d7b4d?locale=en
      page: *library
    - file: 1850_1859.tar.gz
      url: https://bl.iro.bl.uk/downloads/a6a44ea8-8d33-4880-8b17-f89c90e3d89a?locale=en
      page: *library
    - file: 1860_1869.tar.gz
      url: https://bl.iro.bl.uk/downloads/2e17f00f-52e6-4259-962c-b88ad60dec23?locale=en
      page: *library
    - file: 1870_1879.tar.gz
      url: https://bl.iro.bl.uk/downloads/899c3719-030c-4517-abd3-b28fdc85eed4?locale=en
      page: *library
    - file: 1880_1889.tar.gz
      url: https://bl.iro.bl.uk/downloads/ec3b8545-775b-47bd-885d-ce895263709e?locale=en
      page: *library
    - file: 1890_1899.tar.gz
      url: https://bl.iro.bl.uk/downloads/54ed2842-089a-439a-b751-2179b3ffba28?locale=en
      page: *library
  pleias:
    - file: nbu_alliance_ver01_1.parquet
      url: https://huggingface.co/datasets/PleIAs/Post-OCR-Correction/resolve/main/nbu_alliance_ver01_1.parquet
      page: &pleias https://huggingface.co/datasets/PleIAs/Post-OCR-Correction/tree/main
    - file: nbu_alliance_ver01_2.parquet
      url: https://huggingface.co/datasets/PleIAs/Post-OCR-Correction/resolve/main/nbu_alliance_ver01_2.parquet
      page: *pleias
    - file: ny_dlc_laceflower_ver01_1.parquet
      url: https://huggingface.co/datasets/PleIAs/Post-OCR-Correction/resolve/main/ny_dlc_laceflower_ver01_1.parquet
      page: *pleias
    - file: ny_dlc_laceflower_ver01_2.parquet
      url: https://huggingface.co/datasets/PleIAs/Post-OCR-Correction/resolve/main/ny_dlc_laceflower_ver01_2.parquet
      page: *pleias
  oldbailey:
    - file: OldBaileyCorpus2.zip
      url: https://fedora.clarin-d.uni-saarland.de/oldbailey/downloads/OldBaileyCorpus2.zip
      page: https://fedora.clarin-d.uni-saarland.de/oldbailey/downloads.html
  ncse:
    - file: NCSE_v2.zip
      page: https://doi.org/10.5522/04/28381610.v1
