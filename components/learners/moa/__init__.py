"""The online learners of MOA 2014.04 (Bifet et al., 2010), with its arithmetic and its random numbers."""
