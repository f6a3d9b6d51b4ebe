"""Commands that train and compare whole recipes."""
