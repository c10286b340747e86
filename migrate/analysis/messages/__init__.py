"""The sentences that the analysis and the rewrite share: changes of behaviour, and advice."""
