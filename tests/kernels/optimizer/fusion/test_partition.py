import kernels
from kernels.optimizer.fusion.partition import connected_components, cut_at
from kernels.optimizer.passes.copies import insert_copies


def graph_of(text):
    return kernels.parse(text.replace("; ", "\n"))


def names(parts):
    return ["".join(instruction.result.name for instruction in part) for part in parts]


def cut(text, name):
    graph = graph_of(text)
    return names(cut_at(graph.instructions, name, set(graph.outputs)))


def test_instructions_that_share_an_input_are_connected():
    graph = graph_of("x: f32[4]; z: f32[4]; a = -x; b = -z; c = abs(x); d = abs(b); return a, c, d")
    assert names(connected_components(graph.instructions)) == ["ac", "bd"]


def test_a_cut_keeps_side_branches_with_what_they_share_values_with():
    text = "x: f32[4]; w: f32[4]; t = -x; m = abs(t); u = exp(t); h = -w; y = m + h; return y, u"
    assert cut(text, "m") == ["tmu", "hy"]


def test_what_reads_a_value_of_the_later_part_is_in_the_later_part():
    text = "x: f32[4]; w: f32[4]; m = abs(x); h = -w; u = exp(h); y = m + h; return y, u"
    assert cut(text, "m") == ["m", "huy"]


def test_an_output_that_nothing_reads_leaves_with_what_only_it_needs():
    assert cut("x: f32[4]; t = -x; p = abs(t); q = exp(p); r = sin(t); return q, r", "q") == ["tr", "pq"]


def test_a_cut_always_makes_progress():
    assert cut("x: f32[4]; a = -x; b = -a; c = -b; d = -c; return d", "d") == ["ab", "cd"]


def test_a_returned_input_and_a_strided_reshape_get_copies():
    graph = graph_of("x: f32[2, 3]; x_copy = reshape(x, [6]); return x, x_copy")
    assert [str(instruction) for instruction in insert_copies(graph, strided=["x"])] == [
        "x_copy_ = copy(x)",
        "x_copy = reshape(x_copy_, [6])",
        "x_copy__ = copy(x)",
    ]
