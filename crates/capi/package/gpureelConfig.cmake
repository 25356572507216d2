# find_package(gpureel) gives the target gpureel::gpureel, for C and for C++17.
if(NOT TARGET gpureel::gpureel)
  get_filename_component(_gpureel_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(gpureel::gpureel SHARED IMPORTED)
  set_target_properties(gpureel::gpureel PROPERTIES
    IMPORTED_LOCATION "${_gpureel_prefix}/lib/libgpureel.so.0"
    IMPORTED_SONAME libgpureel.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${_gpureel_prefix}/include")
  unset(_gpureel_prefix)
endif()
