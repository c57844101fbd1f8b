# All that scripts/test-c builds with CMake, but for the manual's own project.
cmake_minimum_required(VERSION 3.20)
project(tensorcmp_tests C CXX)
enable_testing()

add_compile_options(-Werror -Wall -Wextra -Wpedantic -Wshadow -Wconversion)
# Otherwise our own headers' warnings would be hidden.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED TRUE)

find_package(tensorcmp 99 QUIET)
if(tensorcmp_FOUND)
  message(FATAL_ERROR "the package claims to be a later version")
endif()
find_package(tensorcmp 0.1 REQUIRED)
find_package(GTest REQUIRED)

add_subdirectory(../../../../examples/c examples)

add_executable(wrapper wrapper.cpp)
target_link_libraries(wrapper PRIVATE tensorcmp::tensorcmp GTest::gtest_main)
add_test(NAME wrapper COMMAND wrapper)

add_executable(matcher matcher.cpp)
target_link_libraries(matcher PRIVATE tensorcmp::tensorcmp GTest::gmock_main)
add_test(NAME matcher COMMAND matcher)

add_executable(cutlass_tensors cutlass_tensors.cpp)
target_include_directories(cutlass_tensors SYSTEM PRIVATE ${CUTLASS_HEADERS} ${CUDA_HEADERS})
target_link_libraries(cutlass_tensors PRIVATE tensorcmp::tensorcmp GTest::gtest_main ${CUDA_RUNTIME})
# g++ is stricter with these headers than nvcc is.
target_compile_options(cutlass_tensors PRIVATE -fpermissive)
add_test(NAME cutlass_tensors COMMAND cutlass_tensors)

# Without CUDA this does not build, so the examples that need it cannot go missing.
add_executable(every_rule every_rule.cpp)
target_link_libraries(every_rule PRIVATE tensorcmp::headers gpu)
target_compile_definitions(every_rule PRIVATE KERNEL="${CMAKE_CURRENT_SOURCE_DIR}/every_rule.cu")
add_test(NAME every_rule COMMAND every_rule)
