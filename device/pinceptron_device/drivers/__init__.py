"""The drivers of `--sensor NAME`. A board gets only those that it has been asked to use."""
