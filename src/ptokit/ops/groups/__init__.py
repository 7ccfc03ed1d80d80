"""The operators and the quantiles with `groups=`."""
