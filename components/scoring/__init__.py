"""Raw values in, probabilities out: the one implementation behind files, frames, single rows and HTTP."""
