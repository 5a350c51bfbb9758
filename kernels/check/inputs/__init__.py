"""Chooses test data that exposes faults in a given graph. `kernels.check.data` is the front of this package.

There are three kinds of data. *Plain* data is random, from ranges that suit the graph's ops. *Ordinary* data
adds edge values, such as NaN and the limits of a dtype, and is run first. The *special* data sets change the
plain data, each to expose one class of fault.

Start at `generator.py`, which makes the plain and the ordinary data from these parts:

    graph_analysis.py   what the graph does with each input
    recipes.py          the data that a case asks for
    roles.py            masks, lengths and labels
    weights.py          the parameters of a network
    ranges.py           candidate ranges, and drawing from one
    range_search.py     the choice among them, on a cheap model of the graph
    edge_values.py      the values that random data would miss

`variations.py` and `row_patterns.py` make the special data. The first changes whole inputs, and the second
the *rows* of an input: the sets of elements that a reduction takes together.
"""
