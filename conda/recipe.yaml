# The programs for CPUs, with the recipes and the manual. The versions are those of environments/build.yml.
package:
  name: lockstep
  version: 0.2.0

source:
  path: ..

build:
  script:
    - cmake -B build -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-DNDEBUG
      -DCMAKE_PREFIX_PATH="$PREFIX" -DLOCKSTEP_BUILD_TESTS=OFF -DLOCKSTEP_MPIRUN=mpirun
    - cmake --build build -j "$CPU_COUNT"
    - cmake --install build --prefix "$PREFIX" --component runtime --strip

requirements:
  build:
    - gxx_linux-64 15.3.*
    - sysroot_linux-64 2.28.*
    - cmake 4.4.*
    - ninja 1.13.*
  host:
    - libtorch 2.14.1.* cpu_mkl*
    - libboost-devel 1.91.*
    - openmpi 5.0.*
    - spdlog 1.17.*
    - fmt
    - yaml-cpp 0.8.*
    - nlohmann_json 3.12.*
    - pcre2 10.47.*
    - libutf8proc 2.11.*
    - libiconv
    - cpr 1.14.*
    - openssl 3.6.*
    - indicators 2.3.*
    - mimalloc 3.2.*
    - xxhash 0.8.*
    - libarrow 25.* *cpu
    - libparquet 25.*
    - zlib 1.3.*
    - zstd 1.5.*
  run: # besides what the host's packages ask for
    - libtorch * cpu_mkl*

tests:
  - script:
      - cp -r "$PREFIX"/share/lockstep/{configs,examples} .
      - lockstep train configs/demo.yaml max_duration=2ba token_cache=tokens --nproc-per-node 2

about:
  summary: A torchrun-style launcher and data-parallel training workers, with no Python at run time
  license: Apache-2.0
  license_file: LICENSE
