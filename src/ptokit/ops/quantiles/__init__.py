"""The medians and quantiles that blend two elements, for `ptokit.quantile` and `ptokit.numpy` alike."""
