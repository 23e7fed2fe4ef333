# The run directory is the only record.
{}
