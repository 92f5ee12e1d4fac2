"""From predictions beside the truth to metrics, curves and comparisons."""
