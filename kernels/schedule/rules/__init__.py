"""What each op of a graph means, as Kernel nodes: the last place where its name matters."""
