# It does not use gtest_discover_tests, which would run the program on the host.
cmake_minimum_required(VERSION 3.22)
project(for_aarch64 CXX)
enable_testing()
find_package(GTest CONFIG REQUIRED)
add_executable(cases cases.cc)
target_link_libraries(cases GTest::gtest_main atomic)
add_test(NAME all COMMAND cases)

add_executable(outlined outlined.cc)
add_test(NAME outlined COMMAND outlined)
