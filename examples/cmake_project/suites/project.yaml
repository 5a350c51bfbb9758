params:
  ascend_install_path: {default: /usr/local/Ascend, env: ASCEND_INSTALL_PATH, path: true}
  ascend_3rd_lib_path: {default: third_party, env: ASCEND_3RD_LIB_PATH, path: true}
env:
  LD_LIBRARY_PATH: {prepend: ["${{ ascend_install_path }}/${{ arch }}-linux/lib64"]}
variants:
  base: {suffix: ""}
  v35: {suffix: _v2, when: {exists: src/v35}}
builds:
  native:
    pass_env: [CXX, CMAKE_GENERATOR]
    cmake:
      source: .
      build: build/native
      defines:
        ENABLE_TEST: ON
        ASCEND_INSTALL_PATH: ${{ ascend_install_path }}
        ASCEND_3RD_LIB_PATH: ${{ ascend_3rd_lib_path }}
coverage: {include: [src, include, python], exclude: [python/tests], fail_under: 90}

suite: ut:native
kind: ctest
cases:
  ctest:
    matrix: {module: [chain, emit]}
    needs: ["native:${{ module }}_test"]
    dir: ${{ builds.native.dir }}
    labels: [ut, "${{ module }}"]
