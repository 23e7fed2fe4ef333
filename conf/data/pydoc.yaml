# Python's own language reference: a little English with no download.
sources: [pydoc]
path: null
validation_share: 0.01
