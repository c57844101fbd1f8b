# tensorcmp::tensorcmp   the shared library
# tensorcmp::static      the static library
# tensorcmp::headers     only the headers, which is enough for tensorcmp/rules.hpp

if(TARGET tensorcmp::headers)
  return()
endif()

get_filename_component(_tensorcmp_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(tensorcmp::headers INTERFACE IMPORTED)
set_target_properties(tensorcmp::headers PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_tensorcmp_prefix}/include")
get_property(_tensorcmp_languages GLOBAL PROPERTY ENABLED_LANGUAGES)
if("CXX" IN_LIST _tensorcmp_languages)
  set_target_properties(tensorcmp::headers PROPERTIES INTERFACE_COMPILE_FEATURES cxx_std_17)
endif()

# A subproject builds its libraries later.
if(tensorcmp_IS_SUBPROJECT OR EXISTS "${_tensorcmp_prefix}/lib/libtensorcmp.so.1")
  add_library(tensorcmp::tensorcmp SHARED IMPORTED)
  set_target_properties(tensorcmp::tensorcmp PROPERTIES
    IMPORTED_LOCATION "${_tensorcmp_prefix}/lib/libtensorcmp.so.1"
    IMPORTED_SONAME libtensorcmp.so.1
    INTERFACE_LINK_LIBRARIES tensorcmp::headers)
endif()

if(tensorcmp_IS_SUBPROJECT OR EXISTS "${_tensorcmp_prefix}/lib/libtensorcmp.a")
  separate_arguments(_tensorcmp_system UNIX_COMMAND "@SYSTEM_LIBRARIES@")
  add_library(tensorcmp::static STATIC IMPORTED)
  set_target_properties(tensorcmp::static PROPERTIES
    IMPORTED_LOCATION "${_tensorcmp_prefix}/lib/libtensorcmp.a"
    INTERFACE_LINK_LIBRARIES "tensorcmp::headers;${_tensorcmp_system}")
endif()

unset(_tensorcmp_prefix)
unset(_tensorcmp_languages)
unset(_tensorcmp_system)
