"""The members of `blend`. Each encodes the rows in its own way and gives log-odds."""
