# Your own text, as it is. See docs/own-text.md.
path: null  # a file, a folder, an archive, or hf://datasets/OWNER/NAME
text_field: text  # of JSON Lines, Parquet and data sets
subset: null  # of a Hugging Face data set
clean: false
cutoff: null
validation_share: 0.01
workers: null  # every core
nodes: 1  # more than one: SLURM jobs, with the settings in `slurm`
slurm: {}
