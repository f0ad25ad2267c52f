"""Each module here measures one subject."""
