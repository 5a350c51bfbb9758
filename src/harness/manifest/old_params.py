"""Name the params that every project has."""

# The paths that the test script takes as flags. Each is a param, read from the environment variable of the
# same name in capitals, unless the project declares that name itself.
OLD_PARAMS = ("ascend_install_path", "ascend_3rd_lib_path")
