# For FetchContent and add_subdirectory, on Linux. It gives the targets of an installed copy:
#
#   tensorcmp::tensorcmp   the shared library
#   tensorcmp::static      the static library
#   tensorcmp::headers     only the headers, which need no Rust
cmake_minimum_required(VERSION 3.20)
project(tensorcmp NONE)

set(TENSORCMP_BUILT "" CACHE PATH "A folder in which cargo has already built the libraries")

set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
set(install_c ${CMAKE_CURRENT_SOURCE_DIR}/scripts/install-c ${prefix})
execute_process(COMMAND ${install_c} --headers-only COMMAND_ERROR_IS_FATAL ANY)

file(GLOB_RECURSE sources Cargo.lock crates/*.rs crates/*.h crates/*.cu)
file(GLOB_RECURSE headers include/* crates/tensorcmp-cuda/kernels/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})

set(cargo_folder ${CMAKE_CURRENT_BINARY_DIR}/cargo)
if(DEFINED ENV{CARGO_TARGET_DIR})
  set(cargo_folder $ENV{CARGO_TARGET_DIR})
endif()
if(TENSORCMP_BUILT)
  list(APPEND install_c --from ${TENSORCMP_BUILT})
endif()
add_custom_command(
  OUTPUT ${prefix}/lib/libtensorcmp.so.1 ${prefix}/lib/libtensorcmp.a
  COMMAND ${CMAKE_COMMAND} -E env CARGO_TARGET_DIR=${cargo_folder} ${install_c}
  DEPENDS ${sources}
  COMMENT "Building tensorcmp with cargo"
  USES_TERMINAL VERBATIM)
# It is built only for those who link a library.
add_custom_target(tensorcmp_libraries DEPENDS ${prefix}/lib/libtensorcmp.a)

set(tensorcmp_IS_SUBPROJECT TRUE)
include(${prefix}/lib/cmake/tensorcmp/tensorcmpConfig.cmake)
add_dependencies(tensorcmp::tensorcmp tensorcmp_libraries)
add_dependencies(tensorcmp::static tensorcmp_libraries)
set_target_properties(tensorcmp::tensorcmp tensorcmp::static tensorcmp::headers
  PROPERTIES IMPORTED_GLOBAL TRUE)
