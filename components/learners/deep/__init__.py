"""Paper 2: XGBDeepFM and its relatives, as one network composed of parts."""
