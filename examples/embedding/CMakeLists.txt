# cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build, once libsteps.so has been built from steps.cu.
cmake_minimum_required(VERSION 3.16)
project(record CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(gpureel 0.1 REQUIRED)
find_library(STEPS steps PATHS "${CMAKE_CURRENT_SOURCE_DIR}")

add_executable(record record.cpp)
target_link_libraries(record PRIVATE gpureel::gpureel "${STEPS}")
