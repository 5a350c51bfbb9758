def pytest_addoption(parser):
    parser.addoption("--target", default="host", help="where the node tests run")
    parser.addoption("--parts", type=int, default=1, help="divide the node tests into this many fixed parts")
    parser.addoption("--part", type=int, default=0, help="the part to run, from 0")
