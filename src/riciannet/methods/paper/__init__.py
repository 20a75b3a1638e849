"""The paper's network and its two baselines, which all work slice by slice."""
