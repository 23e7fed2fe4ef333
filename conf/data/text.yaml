# Your own text, as it is. See docs/own-text.md.
path: null  # a file, a folder, an archive, or hf://datasets/OWNER/NAME
text_field: text  # of JSON Lines, Parquet and data sets
subset: null  # of a Hugging Face data set
clean: false
english_only: true  # when cleaning
cutoff: null  # when cleaning: the first year excluded
own_year: null  # with a cutoff: the year of those books in `path` that show no date
validation_share: 0.01
workers: null  # every core
nodes: 1  # more than one: SLURM jobs, with the settings in `slurm`
slurm: {}
