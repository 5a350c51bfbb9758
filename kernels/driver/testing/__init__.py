"""Takes a kernel case from its keys to a verdict. Start at `driver.py`.

`settings.py` reads the keys. `native.py` compiles the graph with our compiler, and `external.py` with
someone else's. `judge.py` runs either on the checker's data, and after a wrong result `first_wrong.py` looks
for the op at fault. `isolation.py` does all that in a child process, for the fuzzer and the shrinker.
`case_keys.py` edits the keys, and `case_text.py` prints them.
"""
